"""Programs for work on imgmatrix itself."""
