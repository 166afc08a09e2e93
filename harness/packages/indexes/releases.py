from harness.packages.releases import JPEGS, TORCHES, Releases  # SHIM

__all__ = ["JPEGS", "TORCHES", "Releases"]
