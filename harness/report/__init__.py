"""Render the document of a run in each format."""
