"""Time the steps of the script's own loop, apart from its wait for data."""

from __future__ import annotations

import sys
import time

from ..protocol.loaders import MeasuredSteps

# The first steps also allocate memory, choose kernels and wait for the workers to start.
WARM_UP_STEPS = 2


class StepTimer:
    def __init__(self, wanted: int, epoch_batches: int | None) -> None:
        self._wanted, self._epoch_batches = wanted, epoch_batches
        self.is_done = False
        # For each step: the wait for its batch, and its own time.
        self.times: list[tuple[float, float]] = []
        self._asked = self._given = 0.0

    def ask(self, batch: int) -> None:
        """Note that the loop asks for this batch, counted from 1. That ends its last step."""
        cuda = sys.modules["torch"].cuda
        if cuda.is_initialized():
            cuda.synchronize()  # Otherwise the GPU's work would count as a wait for data.
        now = time.perf_counter()
        if self._given:
            self.times.append((self._given - self._asked, now - self._given))
        self._asked = now
        # After an epoch's last step, a script evaluates and saves.
        is_last = batch == self._epoch_batches
        self.is_done = is_last or len(self.times) >= WARM_UP_STEPS + self._wanted

    def give(self) -> None:
        self._given = time.perf_counter()

    def result(self) -> MeasuredSteps | None:
        """Return means, since a loop that accumulates gradients reads several batches at once."""
        times = self.times[WARM_UP_STEPS:] or self.times[-1:]
        if not times:
            return None
        wait, step = (sum(column) / len(times) for column in zip(*times))
        return {"count": len(times), "step_seconds": step, "wait_seconds": wait}
