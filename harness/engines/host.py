"""Read this machine's CPU, memory and disk, and check that it can run cells."""

import errno
import math
import os
import platform
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.errors import BuildError, Error, InputError
from harness.platforms import cell_platform

GB = 10**9
_LEAST_MEMORY = 64 << 20


class DiskFullError(BuildError):
    """A build ran out of disk space, so every other build would fail too."""


def tool_error(what: str, output: str, next_step: str = "") -> BuildError:
    """Make the error for a failed tool. Only its output tells that the disk is full."""
    if os.strerror(errno.ENOSPC).lower() in output.lower():
        return DiskFullError(what + output, next_step)
    return BuildError(what + output, next_step)


def read_text(path: str) -> str:
    """Read a file of /proc or /sys. Return "" if the system lacks it."""
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _fields(path: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in read_text(path).splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


@cache
def cpu_info() -> dict[str, str]:
    return _fields("/proc/cpuinfo")


def cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def why_cpu_cannot_run(simd: str) -> str | None:
    level = cell_platform().simd_levels.get(simd)
    if level and level.cpu_flag not in cpu_info().get("flags", "").split():
        return f"this CPU has no {simd.upper()}"
    return None


def _cgroups(controller: str) -> Iterator[str]:
    """Yield the folder of our cgroup and of each above it, in cgroup v2 and v1.

    A container sees its limits at the root. Slurm and systemd set them further down.
    """
    own = {"": "/", controller: "/"}
    for line in read_text("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own |= {name: path for name in controllers.split(",") if name in own}
    for name, path in own.items():
        for folder in (Path(path), *Path(path).parents):
            yield os.path.normpath(f"/sys/fs/cgroup/{name}/{folder}")


def cpu_quota() -> float | None:
    """Return the CPU limit of our cgroups, in CPUs, or None if they have none."""
    quotas = []
    for folder in _cgroups("cpu"):
        if limit := read_text(f"{folder}/cpu.max"):  # cgroup v2
            quota, period = limit.split()
        else:
            quota = read_text(f"{folder}/cpu.cfs_quota_us").strip()
            period = read_text(f"{folder}/cpu.cfs_period_us").strip()
        if quota.isdigit():  # No limit is written as `max` or -1.
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_bytes(field: str = "MemAvailable") -> int:
    """Return a field of /proc/meminfo, or the limit of our cgroups if that is lower."""
    limits = [
        read_text(f"{folder}/{name}").strip()
        for folder in _cgroups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    machine = int(_fields("/proc/meminfo").get(field, "4000000 kB").split()[0]) * 1024
    return min([machine, *(int(limit) for limit in limits if limit.isdigit())])


def memory_limit() -> int:
    """Return the memory limit of one cell's container, in bytes."""
    text = os.environ.get("IMGMATRIX_MEMORY", "").strip()
    if not text:
        return int(0.8 * memory_bytes("MemTotal"))
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mg])i?b?", text.lower(), re.ASCII)
    size = 0
    if found:
        unit = 1 << 20 if found[2] == "m" else 1 << 30
        size = int(float(found[1]) * unit)
    if size < _LEAST_MEMORY:
        raise InputError(
            f"IMGMATRIX_MEMORY is {text!r}, in which no cell can run.",
            "Write a size from 64M up, as in 4G.",
        )
    return size


def builds_cells() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", cell_platform().machine)


def require_platform() -> None:
    if builds_cells():
        return
    system, machine = platform.system(), platform.machine()
    step = "Use such a machine, a virtual one or WSL 2."
    if system == "Linux":
        step = (
            "Use an environment that is already here: give tune or audit --python .venv, "
            "or write  include: [{environment: .venv}]  in the matrix."
        )
    raise Error(
        f"Cells are built for Linux on {cell_platform().title}, and this is {system} on {machine}.",
        f"{step} These commands work here: doctor, check, init, list, lock, ci, report, compare, "
        "merge and history.",
    )


def require_disk(needed: int, folder: Path | None, how_to_move: str) -> None:
    import shutil  # Slow to import, and `list` uses this module.

    if folder and (free := shutil.disk_usage(folder).free) < needed:
        raise Error(
            f"The work needs about {math.ceil(needed / GB * 10) / 10} GB of disk at {folder}, "
            f"and {free / GB:.1f} GB are free.",
            f"Free some (`imgmatrix prune` frees ours), {how_to_move} to a larger disk, "
            "or choose fewer cells.",
        )
