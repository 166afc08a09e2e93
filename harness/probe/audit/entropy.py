"""Stand in for the system's entropy, so that an audit repeats and yet shares no draws by itself.

A generator with no seed gets one that differs in each rank, worker and epoch, as it would from the
system. A seed that the user chose is kept, except while the seeds are salted.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import operator
import os
import random
import sys
import time
from typing import Any, Callable, Iterator

from ..loaders import seeding
from ..timing import seeds


class _Entropy:
    def __init__(self) -> None:
        self.seed, self.count = 0, 0
        self.is_salted = self.can_salt = self.is_installed = False


_ENTROPY = _Entropy()


def derive(*parts: object) -> int:
    """Return a seed that every library takes."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "little")


def start(seed: int) -> None:
    """Make the seeds of this process follow from this one."""
    if not _ENTROPY.is_installed:
        _ENTROPY.is_installed = True
        seeding.seed_private_generators(_chosen)
        os.register_at_fork(after_in_child=lambda: start(derive(os.urandom(8))))
    _ENTROPY.seed, _ENTROPY.count = seed, 0


def start_rank(rank: int) -> None:
    """Give a rank that has not run the user's code yet the generators of a new process."""
    start(derive("rank", rank))
    seeds.use_seed(derive("global", rank))


@contextlib.contextmanager
def kept() -> Iterator[None]:
    before = _ENTROPY.seed, _ENTROPY.count
    try:
        yield
    finally:
        _ENTROPY.seed, _ENTROPY.count = before


def _chosen(seed: Any) -> Any:
    if seed is None or _is_from_the_clock(seed):
        _ENTROPY.count += 1
        seed = derive(_ENTROPY.seed, _ENTROPY.count)
    return _with_salt(seed)


def _is_from_the_clock(seed: Any) -> bool:
    """Know webdataset's seed, which is (pid + time) * 1e9. Whole seconds are kept: they repeat."""
    return type(seed) is int and -60e9 < seed - time.time_ns() < 5e15 and seed == float(seed)


def _with_salt(seed: Any) -> Any:
    if not _ENTROPY.is_salted or seed is None:
        return seed
    with contextlib.suppress(TypeError):
        return derive("salt", operator.index(seed))
    return derive("salt", seed) if isinstance(seed, (str, bytes, float, list, tuple)) else seed


def set_salted(is_salted: bool) -> None:
    """Change every seed from now on. What changes with them is random, whoever seeded it."""
    if is_salted and not _ENTROPY.can_salt:
        _ENTROPY.can_salt = True
        _salt_libraries()
    _ENTROPY.is_salted = is_salted


def _salting(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda seed=None: function(_with_salt(seed)))


def _salt_libraries() -> None:
    random.seed = _salting(random.seed)
    numpy: Any = sys.modules.get("numpy.random")
    if numpy:
        state_class: Any = numpy.RandomState

        class RandomState(state_class):  # type: ignore[misc]
            def __init__(self, seed: Any = None) -> None:
                super().__init__(_with_salt(seed))

        numpy.seed, numpy.RandomState = _salting(numpy.seed), RandomState
    torch: Any = sys.modules.get("torch")
    if torch:
        generator_class: Any = torch.Generator

        class Generator(generator_class):  # type: ignore[misc]
            def manual_seed(self, seed: int) -> Any:
                return super().manual_seed(_with_salt(seed))

        torch.manual_seed, torch.Generator = _salting(torch.manual_seed), Generator
