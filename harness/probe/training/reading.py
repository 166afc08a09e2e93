"""Find out how a script reads a loader, and read it in the same way in a fork."""

from __future__ import annotations

import itertools
import os
import sys
from typing import Any, Iterator

from ..loaders import origins
from ..outputs.arrays import is_a
from . import epochs


class Reading:
    """What the calls that ask for a loader's first batch tell about it."""

    def __init__(self, loader: Any, is_in_its_loop: bool) -> None:
        self.sets_epoch = epochs.knowledge(origins.RECORDS[loader], is_in_its_loop)
        # A dataset that reads the loader, as WebLoader does, decides what an epoch holds.
        self._pipeline: Any = None
        self.serves_all_ranks = False
        for frame in origins.callers():
            if frame.f_code.co_varnames[:1] == ("self",):
                reader = frame.f_locals.get("self")
                if is_a(reader, "torch", "IterableDataset"):
                    self._pipeline = reader
                # For a stream, Accelerate reads in one rank, and sends the others their share.
                self.serves_all_ranks |= type(reader).__name__ == "DataLoaderDispatcher"

    def batches(self, loader: Any) -> Any:
        """Return what yields the loader's epochs in a fork."""
        # Pinning needs the GPU, which a fork cannot use.
        vars(loader).update(pin_memory=False, _iterator=None)
        if any(is_a(field, "torch", "_BaseDataLoaderIter") for field in vars(loader).values()):
            return _Restarted(loader)
        return loader if self._pipeline is None else self._pipeline


class _Restarted:
    """The epochs of a DataLoader that keeps one endless iterator, whose workers have ended."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        endless = sys.modules["torch.utils.data"].DataLoader.__iter__(self.loader)
        return itertools.islice(endless, len(self))


def rank_and_ranks() -> tuple[int, int]:
    """Return this process's place among the ranks of this node."""
    if "LOCAL_WORLD_SIZE" in os.environ and "LOCAL_RANK" in os.environ:
        return int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    distributed = sys.modules["torch"].distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
