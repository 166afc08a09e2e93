"""Lay out text: blocks, and one renderer each for the terminal, Markdown and HTML."""
