"""Find memory that grows during an epoch, and predict how much there is at its end.

It reads in a pass of its own, where the records of the other checks cannot look like a leak.
"""

from __future__ import annotations

import gc
import tempfile
import time
from typing import NamedTuple

from ...loaders.hooks import WATCH
from ...loaders.source import BatchSource
from ...protocol.audit import Evidence
from . import growth, readings
from .stand_ins import replace_failing_batches

# While there is a doubt, the pass goes on for up to this many times its share of the budget.
OVERTIME = 3
# However small the budget, it takes this long before it gives up on a verdict.
PATIENT_SECONDS = 12.0
# A cache fills only once, and a leak never ends. Further epochs tell them apart.
MOST_EPOCHS = 3
# A stream with no end is read for this long, where there is no budget.
ENDLESS_SECONDS = 30.0
SECONDS_BETWEEN_JUDGEMENTS = 0.5


class MemoryCheck(NamedTuple):
    evidence: list[Evidence]
    # False if too few batches were read, or a buffer that was still filling could hide a leak.
    is_decided: bool


def find_growth(
    source: BatchSource,
    epoch_samples: int | None,
    seconds: float | None,
    skips_errors: bool = False,
) -> MemoryCheck:
    """Read from the start of an epoch, which has `epoch_samples` samples in this rank."""
    if seconds is None:
        seconds = float("inf") if epoch_samples else ENDLESS_SECONDS
    source.make()
    if skips_errors:
        replace_failing_batches()
    gc.freeze()  # Each reading collects garbage, which is quick without the old objects.
    with tempfile.TemporaryDirectory() as folder, readings.watching_workers(folder, skips_errors):
        memory_pass = _Pass(source, folder, epoch_samples, seconds)
        for _ in range(MOST_EPOCHS):
            ended = memory_pass.read_epoch()
            verdict = memory_pass.judge()
            if not ended or not (verdict.is_rising and memory_pass.outlives_epoch):
                break
    return MemoryCheck(verdict.evidence, verdict.is_decided or ended)


class _Pass:
    def __init__(
        self, source: BatchSource, folder: str, epoch_samples: int | None, seconds: float
    ) -> None:
        self._source, self._folder, self._seconds = source, folder, seconds
        self._epoch_samples = epoch_samples
        self._reader = readings.MemoryReader(folder, is_worker=False)
        self._start: float | None = None
        self._next_judgement = 0.0
        self._workers = 0
        self._is_persistent = False

    def read_epoch(self) -> bool:
        """Return whether the epoch has ended before the time did."""
        samples = 0
        with self._source.epoch(keep_persistent=True) as epoch:
            for _, size in epoch:
                samples += size
                self._workers = WATCH.workers
                self._is_persistent = any(each.persistent_workers for each in WATCH.loaders)
                self._reader.count(size)
                if self._has_seen_enough():
                    return False
        self._epoch_samples = samples
        return True

    @property
    def outlives_epoch(self) -> bool:
        """Tell whether the process that loads will also load the next epoch."""
        return self._is_persistent or not self._workers

    def _has_seen_enough(self) -> bool:
        now = time.monotonic()
        if self._start is None:
            self._start = now
        spent = now - self._start
        if spent < self._seconds or now < self._next_judgement:
            return False
        self._next_judgement = now + SECONDS_BETWEEN_JUDGEMENTS
        verdict = self.judge()
        if not verdict.is_decided:
            return spent >= max(OVERTIME * self._seconds, PATIENT_SECONDS)
        return spent >= OVERTIME * self._seconds or not verdict.is_rising

    def judge(self) -> growth.GrowthVerdict:
        in_main, in_worker = readings.stored(self._folder)
        verdict = growth.judge(in_main, self._epoch_samples, workers=0)
        if not in_worker:
            return verdict
        own = growth.judge(in_worker, self._epoch_samples, self._workers)
        return growth.GrowthVerdict(
            own.evidence + verdict.evidence,
            own.is_decided and verdict.is_decided,
            own.is_rising or verdict.is_rising,
        )
