"""Add up the time and the page faults of the timed parts of a block."""

from __future__ import annotations

import resource
import time

from .protocol import BlockTimes


class Meter:
    def __init__(self) -> None:
        self.wall = self.cpu = self._thread = self._queued = 0.0
        self._faults = self._waits = 0

    def __enter__(self) -> None:
        self._queued -= _queued_seconds()
        self._usage = resource.getrusage(resource.RUSAGE_SELF)
        self._thread -= time.thread_time()
        self.cpu -= time.process_time()
        self.wall -= time.perf_counter()

    def __exit__(self, *details: object) -> None:
        self.wall += time.perf_counter()
        self.cpu += time.process_time()
        self._thread += time.thread_time()
        before, now = self._usage, resource.getrusage(resource.RUSAGE_SELF)
        self._faults += now.ru_minflt + now.ru_majflt - before.ru_minflt - before.ru_majflt
        self._waits += now.ru_nvcsw - before.ru_nvcsw
        self._queued += _queued_seconds()

    @property
    def lost(self) -> float:
        """The seconds in which this thread could have run, and others had the CPU."""
        return self._queued if self._waits else max(0.0, self.wall - self._thread)

    @property
    def serial(self) -> bool:
        """Whether the work ran on one thread and never waited."""
        return self.cpu <= 1.02 * self._thread and not self._waits

    def block(self, calls: int, stages: dict[str, float]) -> BlockTimes:
        return {
            "wall": self.wall,
            "cpu": self.cpu,
            "faults": self._faults,
            "serial": self.serial,
            "calls": calls,
            "stages": stages,
        }


def _queued_seconds() -> float:
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as stream:
            return int(stream.read(64).split()[1]) / 1e9
    except OSError:
        return 0.0
