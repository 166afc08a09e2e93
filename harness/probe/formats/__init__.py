"""Readers of tar, JPEG, ELF and Python files, for the probe and the host."""
