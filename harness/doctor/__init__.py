"""What is wrong in an environment that imgmatrix did not build."""
