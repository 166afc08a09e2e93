"""Readers of tar, JPEG and ELF files, for the probe and the host."""
