"""Find the random generators that a dataset uses, and watch, seed and restore them."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
import zlib
from functools import partial
from typing import Any, Callable, Iterator, NamedTuple

from . import entropy, objects
from .records import Lane


class Handle(NamedTuple):
    kind: str
    get: Callable[[], Any]
    put: Callable[[Any], object]
    seed: Callable[[int], object]


def _class_names(kind: type) -> set[str]:
    return {f"{str(each.__module__).partition('.')[0]}.{each.__name__}" for each in kind.__mro__}


def seed_python(generator: Any, seed: int) -> None:
    super(random.Random, generator).seed(seed)
    # gauss() draws two numbers at once, and keeps the second for its next call.
    generator.gauss_next = None


def handle_of(value: Any) -> Handle | None:
    """Return the means to control a generator of Python, NumPy or torch."""
    kinds = _class_names(type(value))
    if "random.Random" in kinds and "random.SystemRandom" not in kinds:
        return Handle("random.Random", value.getstate, value.setstate, partial(seed_python, value))
    if "numpy.RandomState" in kinds:
        return Handle(
            "numpy.RandomState", partial(value.get_state, legacy=False), value.set_state, value.seed
        )
    if "numpy.Generator" in kinds:
        bits = value.bit_generator

        def put(state: Any) -> None:
            bits.state = state

        return Handle(
            "numpy.Generator", lambda: bits.state, put, lambda seed: put(type(bits)(seed).state)
        )
    if "torch.Generator" in kinds:
        return Handle("torch.Generator", value.get_state, value.set_state, value.manual_seed)
    return None


def _global_generators() -> dict[str, Any]:
    found = {"random": vars(random)["_inst"]}
    if "numpy.random" in sys.modules:
        found["numpy.random"] = sys.modules["numpy.random"].mtrand._rand
    if "torch" in sys.modules:
        found["torch"] = sys.modules["torch"].default_generator
    return found


def _hash(state: Any) -> int:
    if isinstance(state, tuple):
        return hash(state[1])
    data = state.numpy().tobytes() if hasattr(state, "numpy") else pickle.dumps(state)
    return zlib.crc32(data) << 32 | zlib.adler32(data)


class Generators:
    """The global generators, and those that can be reached from `roots`, by their paths."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.handles: dict[str, Handle] = {}
        # The state of the generator with which webdataset resamples shards.
        self.resampler = 0
        for path, value, holder in objects.walk({**_global_generators(), **roots}):
            if handle := handle_of(value):
                self.handles[path] = handle
                if "Resampled" in type(holder).__name__:
                    self.resampler = _hash(handle.get())
        self._last = {path: _hash(each.get()) for path, each in self.handles.items()}

    def note(self, lane: Lane) -> None:
        """Add the state of each generator that has drawn since the last call."""
        for path, handle in self.handles.items():
            state = _hash(handle.get())
            if state != self._last[path]:
                self._last[path] = state
                lane.states.setdefault(path, set()).add(state)
                lane.classes[path] = handle.kind

    def seed(self, seed: int) -> None:
        entropy.start(seed)
        for handle in self.handles.values():
            handle.seed(seed)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Leave no trace of what is seeded or drawn inside."""
        before = [(handle, handle.get()) for handle in self.handles.values()]
        try:
            with entropy.kept():
                yield
        finally:
            for handle, state in before:
                handle.put(state)
