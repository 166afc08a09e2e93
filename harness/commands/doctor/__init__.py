"""Find problems in an environment that imgmatrix did not build."""
