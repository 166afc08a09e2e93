"""Cells as plain processes, without containers. Building: build. Running: the others."""
