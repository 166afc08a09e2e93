"""A workload that times a built-in DataLoader, a few batches in each block.

It keeps one iterator, because a new one would mostly measure the start of its workers. Work spills
from one block into the next, so the blocks of a round are summed.
"""

from __future__ import annotations

import itertools
import math
import multiprocessing
import time
from typing import Any, Callable

from ..protocol.timing import BlockTimes, Warmed
from .heap import SHIFTS, Heap
from .meter import Meter
from .workload import Workload

# Long enough that no epoch ends, and restarts the workers, while blocks are timed.
TIMED_ITEMS = 20_000
DROPPED_BLOCKS = 2
# The heap layout changes inside the timed part here. That adds about 1% to every cell.
ITEMS_PER_LAYOUT = 10


class Batches(Workload):
    def __init__(self, batch_size: int, workers: int, cycle: int) -> None:
        """The work repeats after `cycle` batches."""
        self._batch_size = batch_size
        self._workers = workers
        self._cycle = cycle
        self._batches_per_block = workers or 2

    def loader(self, length: int, before_item: Callable[[], None] = lambda: None) -> Any:
        """Make a DataLoader over `length` items. Its dataset calls `before_item` for each."""
        raise NotImplementedError

    def check(self, batch: Any) -> None:
        """Raise a `Failure` if a timed batch is wrong."""

    def run_pass(self) -> None:
        # The iterator is kept, so that its workers are still there to be looked at.
        self._batches = iter(self.loader(self._batch_size * max(1, self._workers)))
        next(self._batches)

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        heap, items = Heap(), itertools.count()
        self._begun = begun = multiprocessing.get_context("fork").Value("q", 0)

        def lay_out_now_and_then() -> None:
            with begun.get_lock():
                begun.value += 1
            number, place = divmod(next(items), ITEMS_PER_LAYOUT)
            if not place:
                heap.lay_out(seed + number // len(SHIFTS), SHIFTS[number % len(SHIFTS)])

        # The timed blocks cover whole cycles, so their rate is that of a long epoch.
        cycle, batches = self._cycle, self._batches_per_block
        length = max(TIMED_ITEMS, 8 * batches * self._batch_size)
        self._batches = iter(self.loader(length, lay_out_now_and_then))
        next(self._batches)
        # Skip so many that the first block that counts begins a cycle, and at least one to time.
        skipped = (-DROPPED_BLOCKS * batches - 1) % cycle or cycle
        start = time.perf_counter()
        for _ in range(skipped):
            next(self._batches)
        self._counted = self._begun.value
        return {
            "call_seconds": (time.perf_counter() - start) / skipped * batches,
            "inputs": 1,
            "cycle": cycle // math.gcd(cycle, batches),
            "dropped_blocks": DROPPED_BLOCKS,
            "serial": not self._workers,
            "helpers": helpers(),
        }

    def block(self) -> BlockTimes:
        # Workers run ahead by whole batches, so it is the items that they began that are counted.
        meter, before = Meter(), self._counted
        with meter:
            for _ in range(self._batches_per_block):
                self.check(next(self._batches))
        self._counted = max(self._begun.value, before + 1)
        serial = meter.serial and not self._workers
        return {**meter.block(self._counted - before, {}), "serial": serial, "summed": True}


def helpers() -> list[int]:
    return [process.pid for process in multiprocessing.active_children() if process.pid]
