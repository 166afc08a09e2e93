"""A wall clock that stops while other programs keep a loader from the CPUs.

A loader's block lasts a second or more, so a burst of load hits one cell and not the next.
"""

from __future__ import annotations

import os
import time

from ..timing import usage

# The most of the time that may go to reading /proc, which takes long with many CPUs and workers.
READING_SHARE = 0.02
LONGEST_PAUSE_SECONDS = 0.25
# A thread that is awake for less of the time waits for storage or for another thread. That work
# goes on while it waits for a CPU, so to take its waits off would give an impossible rate.
LEAST_AWAKE_SHARE = 0.25


class QuietClock:
    """Count the seconds that the work would have taken with the machine to itself.

    Time is taken off only as far as our threads waited for a CPU while other programs used one.
    Waits for storage, for a lock or for our own threads all count.
    """

    def __init__(self) -> None:
        self._cpus = os.sched_getaffinity(0)
        processes = usage.own_processes()
        self._first_threads = usage.thread_times(processes)
        # A thread that has ended keeps its last reading.
        self._threads = dict(self._first_threads)
        self._first_unused = self._unused_by_others(processes)
        self._throttles = usage.throttles()
        self._start = self._next_reading = time.perf_counter()
        self._lost = 0.0

    def __call__(self) -> float:
        now = time.perf_counter()
        if now >= self._next_reading:
            cpu = time.thread_time()
            self._lost = self._lost_seconds(now - self._start)
            pause = (time.thread_time() - cpu) / READING_SHARE
            self._next_reading = now + min(pause, LONGEST_PAUSE_SECONDS)
        return now - self._start - self._lost

    def _lost_seconds(self, wall: float) -> float:
        if usage.throttles() != self._throttles:
            return 0.0  # The threads also waited for their CPU quota, which is no one else's doing.
        processes = usage.own_processes()
        self._threads.update(usage.thread_times(processes))
        used_by_others = len(self._cpus) * wall - (
            self._unused_by_others(processes) - self._first_unused
        )
        queued, runnable = [], []
        for thread, now in self._threads.items():
            first = self._first_threads.get(thread, usage.ThreadTime(0.0, 0.0))
            waited = now.queued - first.queued
            awake = now.running - first.running + waited
            if awake >= LEAST_AWAKE_SHARE * wall:
                queued.append(waited)
                runnable.append(awake)
        if not any(runnable):
            return 0.0
        # Threads that work side by side also wait side by side.
        side_by_side = min(len(self._cpus), sum(runnable) / max(runnable))
        lost = max(0.0, min(sum(queued), used_by_others)) / side_by_side
        # More threads than CPUs can wait at once. The work is held up no longer than one is.
        return min(lost, max(queued))

    def _unused_by_others(self, processes: list[int]) -> float:
        return usage.idle_seconds(self._cpus) + usage.of_processes(processes, ended=True)["cpu"]
