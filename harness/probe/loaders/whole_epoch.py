"""Find the length of a loader's epoch, and describe batches from all over it.

Where a sampler gives the indices, only the chosen batches are loaded. Anything else is read from
its start, up to a limit. Both ways use the user's whole loader, so a batch is what training gets.
"""

from __future__ import annotations

import contextlib
import itertools
import numbers
import time
from collections.abc import Sized
from typing import Any, Callable, Iterator

from ..protocol.failures import from_exception
from ..protocol.outputs import EpochOutput, LaterCall
from . import batches, hooks
from .hooks import WATCH
from .source import BatchSource

# How many batches are chosen from a sampler: about this many samples, within these bounds.
CHOSEN_SAMPLES, FEWEST_CHOSEN, MOST_CHOSEN = 512, 4, 16
# A sampler or a stream may have no end.
MOST_INDICES = 2_000_000
MOST_STREAM_SAMPLES, STREAM_SECONDS = 20_000, 10

# Describes a batch, given its number in the epoch, the batch and its number of samples.
DescribeBatch = Callable[[int, Any, int], LaterCall]


class _OtherBatches(Exception):
    """The loader does not yield one batch for each that its sampler gives."""


class LaterBatches:
    def __init__(self, source: BatchSource, describe: DescribeBatch) -> None:
        self._source, self._describe = source, describe
        self.epoch: EpochOutput = _nothing_read()
        self.kept: list[LaterCall] = []

    def read(self, sampled_by: type | None) -> None:
        """`sampled_by` is the class of the one loader in use, if that has a sampler."""
        try:
            self._source.make()
            if (length := self._source.length()) is not None:
                self.epoch["len"] = length
            if sampled_by:
                with contextlib.suppress(_OtherBatches):
                    return self._read_chosen(sampled_by)
                self.kept = []
                self.epoch.update(_nothing_read())
            self._read_from_start()
        except Exception as error:
            # Whether the loader fails is for the audit to say, which replays it on both sides.
            self.epoch["error"] = from_exception(error).reason

    def _read_chosen(self, loader_class: type) -> None:
        sampler = _ChosenIndices()
        with sampler.used_by(loader_class), self._source.epoch() as epoch:
            for count, (batch, size) in enumerate(epoch):
                if count >= len(sampler.numbers):
                    raise _OtherBatches
                self.epoch.update(sampler.length)
                self.kept.append(self._describe(sampler.numbers[count], batch, size))
        if len(self.kept) != len(sampler.numbers):
            raise _OtherBatches

    def _read_from_start(self) -> None:
        deadline = None
        with self._source.epoch() as epoch:
            for number, (batch, size) in enumerate(epoch, 1):
                # Starting the workers may be slow, and does not count.
                deadline = deadline or time.monotonic() + STREAM_SECONDS
                self.epoch["batches"] = number
                self.epoch["samples"] += batches.size_of(batch, size)
                if _is_kept(number):
                    self.kept.append(self._describe(number, batch, size))
                if self.epoch["samples"] > MOST_STREAM_SAMPLES or time.monotonic() > deadline:
                    return
        if not _is_kept(number):
            self.kept.append(self._describe(number, batch, size))
        self.epoch["ended"] = True


def _nothing_read() -> EpochOutput:
    return {"skipping": False, "ended": False, "samples": 0, "batches": 0}


def _is_kept(number: int) -> bool:
    """Keep the batches 2, 3, 4, 6, 8, 12, 16, 24 and so on, since the end is not known yet."""
    return number // (number & -number) in (1, 3)


class _ChosenIndices:
    """Stands in for a loader's sampler. It lists the whole epoch, and yields a few batches."""

    def __init__(self) -> None:
        self.length: EpochOutput = _nothing_read()
        # The number of each chosen batch in the whole epoch. The first is 1.
        self.numbers: list[int] = []
        self._sampler: Any = None

    @contextlib.contextmanager
    def used_by(self, loader_class: type) -> Iterator[None]:
        """Replace the property on the class, since the user's function may make a new loader."""
        owner: Any = next(kind for kind in loader_class.__mro__ if "_index_sampler" in vars(kind))
        own = owner._index_sampler

        def stand_in(loader: Any) -> _ChosenIndices:
            self._sampler = own.fget(loader)
            return self

        owner._index_sampler = property(stand_in)
        try:
            yield
        finally:
            owner._index_sampler = own

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        listed, samples = [], 0
        for indices in self._sampler:
            listed.append(indices)
            samples += len(indices) if isinstance(indices, Sized) else 1
            if samples > MOST_INDICES:
                break
        ended = samples <= MOST_INDICES
        self.length = {"skipping": True, "ended": ended, "samples": samples, "batches": len(listed)}
        places = _choose(listed, samples) if listed else []
        self.numbers = [place + 1 for place in places]
        yield from (listed[place] for place in places)


def _choose(listed: list[Any], samples: int) -> list[int]:
    """Choose evenly spaced batches with the last, and the one that has the dataset's end."""
    count = min(max(CHOSEN_SAMPLES * len(listed) // max(1, samples), FEWEST_CHOSEN), MOST_CHOSEN)
    places = {(len(listed) - 1) * step // count for step in range(1, count + 1)}
    rows = [indices if isinstance(indices, list) else [indices] for indices in listed]
    first = next(itertools.chain.from_iterable(rows), None)
    if isinstance(first, numbers.Integral):
        places.add(max(range(len(rows)), key=lambda place: max(rows[place], default=0)))
    return sorted(places)


def sampled_by(source: BatchSource) -> type | None:
    """During an epoch, return the class of the loader if there is just one, with a sampler."""
    if not WATCH.loaders:
        return source.class_with_sampler()
    first, *others = WATCH.loaders
    if others or hooks.is_stream(first):
        return None
    if source.kind != "iterable":
        return type(first)
    # A wrapper may end the epoch early, or never. Its length tells.
    with contextlib.suppress(TypeError, NotImplementedError):
        if source.length() == len(first):
            return type(first)
    return None
