"""Seed the generators that a library makes for itself, so that a loader's batches repeat.

albumentations makes its own with no seed, and webdataset seeds its own from the clock.
"""

from __future__ import annotations

import functools
import random
import sys
import time
from typing import Any, Callable

from ..timing.seeds import seed_loaded, when_imported

_SEEDS = random.Random(0)
_seed_random = random.Random.seed


def reseed(seed: int) -> None:
    _seed_random(_SEEDS, seed)
    seed_loaded(seed)


def _chosen(seed: Any) -> Any:
    """Return the seed, or one of ours if there is none or it is the time."""
    clocks = (time.time(), time.time_ns())
    is_time = isinstance(seed, (int, float)) and any(0.99 * c < seed < 1.01 * c for c in clocks)
    return _SEEDS.getrandbits(63) if seed is None or is_time else seed


_choosers: list[Callable[[Any], Any]] = []


def seed_private_generators(choose: Callable[[Any], Any] = _chosen) -> None:
    """Pass the seed of each new generator through `choose`. The last call decides."""
    _choosers.append(choose)
    if len(_choosers) > 1:
        return

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        # The names of temporary files must stay random.
        is_tempfile = sys._getframe(1).f_back.f_globals.get("__name__") == "tempfile"  # type: ignore[union-attr]
        _seed_random(self, a if is_tempfile else _choosers[-1](a), version)

    def seed_numpy(module: Any) -> None:
        make = module.default_rng
        module.default_rng = functools.wraps(make)(lambda seed=None: make(_choosers[-1](seed)))

    random.Random.seed = seed  # type: ignore[method-assign]
    when_imported("numpy.random", seed_numpy)
