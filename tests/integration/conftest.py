"""Fixtures that several files of integration tests share."""

from environments import cell, copy, doctor

__all__ = ["cell", "copy", "doctor"]
