"""Decide what counts as a regression, and whether it fails a run."""
