"""Read PyPI and conda-forge, with the user's own settings."""
