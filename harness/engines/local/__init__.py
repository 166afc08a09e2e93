"""Run cells as plain processes."""
