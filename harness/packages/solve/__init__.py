"""Choose the releases and files that meet some requirements."""
