"""Time a loader's epochs, alone or beside a simulated training step."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import time
from typing import Any, Iterable, Iterator, NamedTuple

from ..protocol.loaders import BriefTry
from ..protocol.timing import BlockTimes
from ..timing import usage
from ..timing.meter import Meter
from . import batches, seeding
from .clock import QuietClock
from .hooks import WATCH
from .rate import WHOLE_SPANS, EpochTime, read_epoch
from .source import BatchSource

# Beside its queue, a loader has in /dev/shm the batch in use and the one that replaces it.
BATCHES_IN_USE = 2
# `tune` times many blocks, and large batches would make each of them long.
SEARCHED_SPANS = 2


class Conditions(NamedTuple):
    # How long a block reads at the steady pace.
    span: float
    # `tune` looks for the best setting on the machine as it is, with its load.
    searched: bool = False
    # The seconds for which the reader sleeps after each batch, as it would wait for a GPU.
    step: float = 0
    # The cores of this rank, if it shares the node with others. It may be a fraction.
    cores: float | None = None


class EpochTimer:
    def __init__(self, source: BatchSource, conditions: Conditions) -> None:
        self._source, self._conditions = source, conditions
        self._epochs: list[EpochTime] = []
        self._largest_batch = self._memory = self._shared = 0
        self._reads_memory = False

    def block(self) -> BlockTimes:
        """Begin new epochs until the span is over. Leave no work in flight."""
        if self._conditions.cores:
            _keep_to_cores(math.ceil(self._conditions.cores))
        meter, used_workers = Meter(), False
        # The time that was spent, and the time that these samples take in a whole epoch.
        elapsed = seconds = 0.0
        self._epochs = []
        while meter.wall < self._conditions.span:
            reseed_at_random()
            self._source.make()
            with self._source.epoch(keep_persistent=True) as epoch:
                spent, in_whole_epoch = self._read(epoch, meter)
                elapsed += spent
                seconds += in_whole_epoch
                used_workers |= WATCH.workers > 0
                if meter.wall >= self._conditions.span:
                    if self._reads_memory:
                        self._read_memory()
                    WATCH.stop()
        block = meter.block(max(1, sum(epoch.samples for epoch in self._epochs)), {})
        block.update({"wall": seconds, "cpu": meter.cpu * seconds / elapsed, "summed": True})
        # Settings are compared with each other, so they must all be on the wall clock.
        if used_workers or self._conditions.searched:
            block["serial"] = False
        return block

    def try_briefly(self) -> BriefTry:
        self._reads_memory = True
        block, last = self.block(), self._epochs[-1]
        return {
            "per_second": block["calls"] / block["wall"],
            "batch_samples": last.samples / last.batches,
            "start_seconds": last.start_seconds,
            "epoch_seconds": last.whole_seconds,
            "memory_bytes": self._memory,
            "shm_bytes": self._shared,
        }

    def _read(self, epoch: Iterable[tuple[Any, int]], meter: Meter) -> tuple[float, float]:
        """Return the seconds that it read for, and those that its samples take in a whole epoch."""
        span, searched, _, cores = self._conditions
        length = self._source.length()
        clock = time.perf_counter if searched else QuietClock()
        most_spans = SEARCHED_SPANS if searched else WHOLE_SPANS
        cpu_before = _cpu_seconds() if cores else 0.0
        with meter:
            start = clock()
            head_start = self._source.head_start()
            found = read_epoch(
                self._trained_on(epoch), length, lambda: WATCH.workers, span, clock, most_spans
            )
            spent = clock() - start
        self._epochs.append(found)
        seconds = found.seconds + head_start
        if cores:
            # It ran on whole cores. What it used beyond its share, the other ranks would take.
            seconds *= max(1.0, (_cpu_seconds() - cpu_before) / spent / cores)
        return spent, seconds

    def _trained_on(self, epoch: Iterable[tuple[Any, int]]) -> Iterator[tuple[Any, int]]:
        for number, item in enumerate(epoch, 1):
            if self._reads_memory and WATCH.workers:
                self._largest_batch = max(self._largest_batch, batches.shared_bytes(WATCH.last))
                if number == 1 and not self._epochs:  # A short epoch ends, and its workers with it.
                    self._read_memory()
            if self._conditions.step:
                time.sleep(self._conditions.step)
            yield item

    def _read_memory(self) -> None:
        in_main = usage.resident_bytes(exact=False) or 0
        self._memory = max(self._memory, in_main + bytes_in_workers())
        self._shared = self._largest_batch * queued_batches(self._source)


def bytes_in_workers() -> int:
    return usage.private_bytes(child.pid or 0 for child in multiprocessing.active_children())


def queued_batches(source: BatchSource) -> int:
    """Return how many batches lie in /dev/shm once the queue is full."""
    if not WATCH.workers:
        return 0
    queued: int = WATCH.workers * WATCH.busiest.prefetch_factor + BATCHES_IN_USE
    return min(queued, source.length() or queued)


def reseed_at_random() -> None:
    """Read other samples than the last block did, since those are now in the page cache."""
    seeding.reseed(int.from_bytes(os.urandom(4), "little"))


def _cpu_seconds() -> float:
    return usage.of_processes(usage.own_processes(), ended=True)["cpu"]


def _keep_to_cores(count: int) -> None:
    cpus = sorted(os.sched_getaffinity(0))[:count]
    for process in usage.own_processes():
        with contextlib.suppress(OSError):  # It may have ended.
            for thread in os.listdir(f"/proc/{process}/task"):
                os.sched_setaffinity(int(thread), cpus)
