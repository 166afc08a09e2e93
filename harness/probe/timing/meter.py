"""Add up the time and the page faults of the timed parts of a block."""

from __future__ import annotations

import os
import resource
import time

from ..protocol.timing import BlockTimes
from .usage import thread_times


class Meter:
    def __init__(self) -> None:
        self.wall = self.cpu = self._thread = self._queued = 0.0
        self._faults = self._waits = 0

    def __enter__(self) -> None:
        self._threads = thread_times([os.getpid()])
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
        after = thread_times([os.getpid()])
        both = after.keys() & self._threads.keys()
        self._queued += max((after[t].queued - self._threads[t].queued for t in both), default=0)

    @property
    def lost(self) -> float:
        """The seconds in which a thread could have run, and others had the CPU."""
        return max(0.0, self.wall - self._thread) if self.serial else self._queued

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
