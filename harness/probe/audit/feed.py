"""List a sampler's whole epoch without decoding, and hand out its batches in a spread order."""

from __future__ import annotations

import collections
import contextlib
import itertools
import random
from typing import Any, Iterator

from ..outputs.arrays import is_a
from .generators import Generators, seed_python
from .objects import length_of
from .readers import index_of
from .records import Epoch, Lane

PROBES = 16
# A sampler with no len() is taken as endless after this many passes over its dataset.
MOST_PASSES = 8


def _is_scrambled(indices: list[Any]) -> bool:
    """Tell whether it goes down about as often as up, as a shuffled order does."""
    with contextlib.suppress(TypeError):
        steps = [one > other for one, other in zip(indices, indices[1:]) if one != other]
        return 0.3 * len(steps) < sum(steps) < 0.7 * len(steps)
    return False


class Feed:
    """Takes the place of the iterator of a DataLoader's sampler."""

    def __init__(self, batches: Iterator[Any], loader: Any) -> None:
        self._loader = loader
        self._steps = length_of(loader)
        generators = Generators({"sampler": loader._index_sampler})
        first = list(itertools.islice(batches, 1))
        size = len(self._keys(first[0])) if first else 1
        passes = MOST_PASSES * max(length_of(loader.dataset) or 0, 1000) // max(1, size)
        most = 2 * self._steps + 8 if self._steps else passes
        listed = first + list(itertools.islice(batches, most))
        generators.note(drawn := Lane())
        self._draws = bool(drawn.states)
        self._goes_on = len(listed) > most
        self._source = itertools.chain(listed, batches)
        self._steps = (self._steps or most // MOST_PASSES) if self._goes_on else len(listed)
        # The epochs that are listed and not yet reported, and the batches that are still to come.
        self._plans: collections.deque[list[Any]] = collections.deque()
        self._waiting: collections.deque[Any] = collections.deque()
        self._list_epoch()
        self.probes = self._probes()

    def _keys(self, batch: Any) -> list[Any]:
        if self._loader.batch_sampler is not None or isinstance(batch, list):
            return list(batch)
        return [batch]

    def _list_epoch(self) -> None:
        plan = list(itertools.islice(self._source, self._steps))
        self._plans.append(plan)
        self._waiting += random.Random(0).sample(plan, len(plan))

    def _probes(self) -> tuple[Any, ...]:
        """Return the same keys in each rank, where the keys are numbers."""
        plan = self._plans[0][:PROBES]
        is_batched = self._loader.batch_sampler is not None
        keys = [key for batch in plan for key in batch] if is_batched else plan
        length = length_of(self._loader.dataset)
        if length and keys and hasattr(keys[0], "__index__"):
            chooser = random.Random(0)
            seed_python(chooser, 0)  # A salted trial must have the same probes.
            return tuple(chooser.sample(range(length), min(length, PROBES)))
        return tuple(keys[:PROBES])

    def __iter__(self) -> Feed:
        return self

    def __next__(self) -> Any:
        if not self._waiting and self._goes_on:
            self._list_epoch()
        if not self._waiting:
            raise StopIteration
        return self._waiting.popleft()

    @property
    def steps(self) -> int:
        return self._steps or 0

    def report(self, epoch: Epoch) -> None:
        """Fill in the indices of the next epoch, in the sampler's own order."""
        if not self._plans:
            self._list_epoch()
        batches = [self._keys(batch) for batch in self._plans.popleft()]
        indices = [key if type(key) is int else index_of(key) for each in batches for key in each]
        epoch.is_scrambled = _is_scrambled(indices[:2000])
        with contextlib.suppress(TypeError):
            # A DistributedSampler's padding, at the end, starts again from the beginning.
            epoch.is_sorted = indices[:-1] == sorted(indices[:-1])
        dataset = self._loader.dataset
        epoch.is_subset = is_a(dataset, "torch", "Subset")
        while is_a(dataset, "torch", "Subset"):
            with contextlib.suppress(TypeError, IndexError):
                indices = [index_of(dataset.indices[index]) for index in indices]
            dataset = dataset.dataset
        epoch.indices, epoch.planned_sizes = indices, list(map(len, batches))
        epoch.probes, epoch.sampler_draws = self.probes, self._draws
        # A subclass such as timm's MultiEpochsDataLoader cuts an endless sampler into epochs.
        cuts_epochs = self._loader.__iter__.__module__.partition(".")[0] not in (
            "torch",
            "torchdata",
        )
        epoch.is_endless = self._goes_on and not cuts_epochs
