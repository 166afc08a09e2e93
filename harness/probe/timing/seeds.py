"""Seed Python, NumPy and torch alike in every cell, and import none of them for it."""

from __future__ import annotations

import importlib.util
import random
import sys
from functools import partial
from typing import Any, Callable

SEED = 0
_SEEDERS: dict[str, Callable[[int, Any], object]] = {
    "numpy.random": lambda seed, module: module.seed(seed),
    "torch": lambda seed, module: module.default_generator.manual_seed(seed),
}


_first_seed = [SEED]


def use_seed(seed: int) -> None:
    """Give `seed_all` another default in this process, as each rank of an audit needs."""
    _first_seed[0] = seed


def seed_all(seed: int | None = None) -> None:
    """Seed each library now, or as soon as it is imported. A script's own seeds come later."""
    seed = _first_seed[0] if seed is None else seed
    random.seed(seed)
    for name in _SEEDERS:
        when_imported(name, partial(_seed, name, seed))


def seed_loaded(seed: int) -> None:
    """Seed the libraries that have been imported."""
    random.seed(seed)
    for name in _SEEDERS.keys() & sys.modules.keys():
        _seed(name, seed, sys.modules[name])


def _seed(name: str, seed: int, module: Any) -> None:
    if hasattr(module, "seed"):  # The user may have a module of that name.
        _SEEDERS[name](seed, module)


def when_imported(name: str, action: Callable[[Any], object]) -> None:
    """Call `action` with the module: now, or as soon as it is imported."""
    if name in sys.modules:
        action(sys.modules[name])
    sys.meta_path.insert(0, _OnImport(name, action))


class _OnImport:
    def __init__(self, name: str, action: Callable[[Any], object]) -> None:
        self._name, self._action = name, action
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and hasattr(spec.loader, "get_source"):
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._action(module)

            spec.loader.exec_module = execute_and_act
        return spec
