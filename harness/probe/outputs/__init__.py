"""Describe what a case returns, so that the host can compare it."""
