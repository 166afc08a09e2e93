"""Provide the images that the suites read."""
