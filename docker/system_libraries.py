"""Load a package's system libraries just before the package is imported. It runs in cells.

A wheel looks for them only where a system keeps them, but the linker reuses a library that is
loaded under the same soname. So this works with any engine, and needs no LD_LIBRARY_PATH.
"""

from __future__ import annotations

import os
import sys


class Preloader:
    def __init__(self, libraries: dict[str, list[str]]) -> None:
        self._libraries = libraries

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        for soname in self._libraries.pop(name, ()):
            import ctypes

            ctypes.CDLL(os.path.join(os.path.dirname(__file__), "system.libs", soname))


def install(libraries: dict[str, list[str]]) -> None:
    """Take the sonames to load for each top-level module, dependencies first."""
    sys.meta_path.insert(0, Preloader(libraries))
