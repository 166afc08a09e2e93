"""Read from the kernel how much CPU time and memory processes have used."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from typing import Iterable, NamedTuple


def _read(path: str) -> str:
    try:
        with open(path) as stream:
            return stream.read()
    except OSError:
        return ""


def _fields(path: str) -> dict[str, int]:
    rows = (line.replace(":", " ").split() for line in _read(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def of_processes(pids: Iterable[int], ended: bool = False) -> dict[str, float]:
    """Return the CPU seconds and page faults so far. `ended` adds the CPU of ended children."""
    total = {"cpu": 0.0, "faults": 0.0}
    for pid in pids:
        stat = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        if stat:
            total["faults"] += int(stat[7]) + int(stat[9])
            ticks = stat[11:15] if ended else stat[11:13]
            total["cpu"] += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return total


class ThreadTime(NamedTuple):
    """The seconds that a thread has run, and those that it has waited for a CPU."""

    running: float
    queued: float


def thread_times(pids: Iterable[int]) -> dict[str, ThreadTime]:
    """Return the times of each thread of these processes."""
    found = {}
    for folder in (folder for pid in pids for folder in _thread_folders(pid)):
        if fields := _read(f"{folder}/schedstat").split():
            found[folder] = ThreadTime(int(fields[0]) / 1e9, int(fields[1]) / 1e9)
    return found


def own_processes() -> list[int]:
    """Return this process and all below it."""
    found, pending = [], [os.getpid()]
    while pending:
        found.append(pending.pop())
        for folder in _thread_folders(found[-1]):
            pending += map(int, _read(f"{folder}/children").split())
    return found


def _thread_folders(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def idle_seconds(cpus: Iterable[int]) -> float:
    """Return how long these CPUs have been idle, or have waited for storage."""
    names = {f"cpu{number}" for number in cpus}
    rows = (line.split(maxsplit=6) for line in _read("/proc/stat").splitlines())
    ticks = sum(int(row[4]) + int(row[5]) for row in rows if row and row[0] in names)
    return ticks / os.sysconf("SC_CLK_TCK")


def throttles() -> int:
    """Count the times that a CPU quota has stopped this process's control group."""
    names = ("cpu.stat", "cpu/cpu.stat")
    return sum(_fields(f"/sys/fs/cgroup/{name}").get("nr_throttled", 0) for name in names)


def private_bytes(pids: Iterable[int]) -> int:
    """Return what these processes have written to and share with no other, less /dev/shm."""
    rollups = (_fields(f"/proc/{pid}/smaps_rollup") for pid in pids)
    return 1024 * sum(max(0, r.get("Private_Dirty", 0) - r.get("Pss_Shmem", 0)) for r in rollups)


def anonymous_bytes() -> int:
    """Return this process's memory that belongs to no file, even if a fork shares it."""
    return 1024 * _fields("/proc/self/smaps_rollup").get("Anonymous", 0)


def oom_kills() -> int:
    """Count the processes killed for lack of memory. Docker's own flag misses a child's death."""
    names = ("memory.events", "memory/memory.oom_control")
    return sum(_fields(f"/sys/fs/cgroup/{name}").get("oom_kill", 0) for name in names)


def resident_bytes(exact: bool = True) -> int | None:
    """Return the memory that this process has written to and still holds."""
    status = _fields("/proc/self/status")
    if "RssAnon" not in status:
        return None
    if exact:
        with contextlib.suppress(AttributeError):
            _libc().malloc_trim(0)
        # The kernel updates the counters of `status` in batches.
        status["RssAnon"] = _fields("/proc/self/smaps_rollup").get("Anonymous", status["RssAnon"])
    return 1024 * (status["RssAnon"] + status.get("RssShmem", 0))


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def heap_bytes() -> int | None:
    """Return what glibc's malloc has handed out, even if it was never written to."""
    read = getattr(_libc(), "mallinfo2", None)
    if read is None:
        return None
    read.restype = _MallocInfo
    counts = read().counts
    return int(counts[4] + counts[7])  # hblkhd and uordblks.


@functools.lru_cache(maxsize=None)
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class Peak:
    """The most memory that this process has held since the object was made, above that level."""

    def __init__(self) -> None:
        self._start: dict[str, int] = {}
        try:
            # Free memory that the heap still holds would be reused without being counted.
            _libc().malloc_trim(0)
            with open("/proc/self/clear_refs", "w") as stream:
                stream.write("5")
        except (OSError, AttributeError):
            return
        self._start = _fields("/proc/self/status")

    def read(self, helpers: Iterable[int] = ()) -> int | None:
        """Return the peak in bytes, plus the private memory that the helpers hold now."""
        if not self._start:
            return None
        now = _fields("/proc/self/status")
        # Library code that was paged in on first use is shared, and does not belong to the case.
        code = max(0, now["RssFile"] - self._start["RssFile"])
        own = max(0, now["VmHWM"] - self._start["VmRSS"] - code)
        others = (_fields(f"/proc/{pid}/smaps_rollup").get("Private_Dirty", 0) for pid in helpers)
        return 1024 * (own + sum(others))
