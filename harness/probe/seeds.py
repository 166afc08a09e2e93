"""Seed Python, NumPy and torch alike in every cell, and import none of them for it."""

from __future__ import annotations

import importlib.util
import random
import sys
from typing import Any, Callable

SEED = 0
_SEEDERS: dict[str, Callable[[Any], object]] = {
    "numpy.random": lambda module: module.seed(SEED),
    "torch": lambda module: module.default_generator.manual_seed(SEED),
}


def seed_all() -> None:
    """Seed each library now, or as soon as it is imported. A script's own seeds come later."""
    random.seed(SEED)
    for name in _SEEDERS.keys() & sys.modules.keys():
        _SEEDERS[name](sys.modules[name])
    sys.meta_path.insert(0, _SeedOnImport())


class _SeedOnImport:
    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _SEEDERS or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and hasattr(spec.loader, "get_source"):
            execute = spec.loader.exec_module

            def execute_and_seed(module: Any) -> None:
                execute(module)
                # The user may have a module of that name.
                if hasattr(module, "seed") and module.__name__ == name:
                    _SEEDERS[name](module)

            spec.loader.exec_module = execute_and_seed
        return spec
