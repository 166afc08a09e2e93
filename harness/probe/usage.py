"""Read from the kernel how much CPU time and memory processes have used."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from typing import Iterable


def _read(path: str) -> str:
    try:
        with open(path) as stream:
            return stream.read()
    except OSError:
        return ""


def _fields(path: str) -> dict[str, int]:
    rows = (line.replace(":", " ").split() for line in _read(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def of_processes(pids: Iterable[int]) -> dict[str, float]:
    """Return the CPU seconds and page faults so far."""
    total = {"cpu": 0.0, "faults": 0.0}
    for pid in pids:
        stat = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        if stat:
            total["faults"] += int(stat[7]) + int(stat[9])
            total["cpu"] += (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    return total


def private_bytes(pids: Iterable[int]) -> int:
    """Return what these processes have written to and share with no other, less /dev/shm."""
    rollups = (_fields(f"/proc/{pid}/smaps_rollup") for pid in pids)
    return 1024 * sum(max(0, r.get("Private_Dirty", 0) - r.get("Pss_Shmem", 0)) for r in rollups)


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
