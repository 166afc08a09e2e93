"""Read from the kernel how much CPU time and memory processes have used."""

from __future__ import annotations

import ctypes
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


def oom_kills() -> int:
    """Count the processes killed for lack of memory. Docker's own flag misses a child's death."""
    names = ("memory.events", "memory/memory.oom_control")
    return sum(_fields(f"/sys/fs/cgroup/{name}").get("oom_kill", 0) for name in names)


class Peak:
    """The most memory that this process has held since the object was made, above that level."""

    def __init__(self) -> None:
        self._start: dict[str, int] = {}
        try:
            # Free memory that the heap still holds would be reused without being counted.
            ctypes.CDLL(None).malloc_trim(0)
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
