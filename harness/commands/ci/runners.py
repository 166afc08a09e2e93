"""Work out how many CI jobs a matrix needs, from the disk that its cells take."""

import math
from collections.abc import Sequence

from harness.environment.floating import is_floating
from harness.errors import InputError
from harness.matrix import sharding
from harness.matrix.axes import BUNDLED, FROM_PYPI, NONE
from harness.matrix.cells import Cell

MOST_JOBS = {"github": 256, "gitlab": 200}
CELLS_PER_JOB = 12
# GitHub promises a runner 14 GB, and GitLab's smallest runner has more.
DISK_GB = 13
# The size of each kind of layer once it is built. A stack takes nearly twice that during its build.
_GB = {"torch": 2.1, "pypi": 3.2, "plain": 0.5, "toolchain": 1.5, "cell": 0.03}
_WHILE_BUILT = 0.85


def count_shards(cells: Sequence[Cell], baseline: Cell, service: str, asked: int | None) -> int:
    """Return `asked`, or else the fewest jobs that each fit a runner."""
    most = MOST_JOBS[service]
    if asked:
        if asked > most:
            raise InputError(
                f"{service} allows {most} jobs in a matrix.", "Ask for fewer --shards."
            )
        return asked
    fewest = min(most, max(1, math.ceil((len(cells) - 1) / CELLS_PER_JOB)))
    for count in range(fewest, most + 1):
        if largest_gb(cells, baseline, count) <= DISK_GB:
            return count
    raise InputError(
        f"Even in {most} jobs, a runner would need more than {DISK_GB} GB of disk.",
        "Use fewer versions of Python and torch, or give --shards for runners with larger disks.",
    )


def largest_gb(cells: Sequence[Cell], baseline: Cell, count: int) -> float:
    shared = sharding.anchors(cells, baseline)
    return max(_disk_gb([*shared, *share]) for share in sharding.shares(cells, baseline, count))


def _stack_gb(torch: str) -> float:
    if torch == NONE:
        return _GB["plain"]
    return _GB["pypi"] if torch.endswith(FROM_PYPI) else _GB["torch"]


def _disk_gb(cells: Sequence[Cell]) -> float:
    """Estimate the disk for these cells. An upgrade needs two copies of a floating stack."""
    cells = [cell for cell in cells if not cell.taken_as_is]
    stacks = {(cell.python, cell.torch) for cell in cells}
    toolchains = {cell.python for cell in cells if cell.jpeg != BUNDLED}
    sizes = []
    for python, torch in stacks:
        sizes.append(_stack_gb(torch))
        if is_floating(python) or is_floating(torch):
            sizes.append(_stack_gb(torch))
    return (
        sum(sizes)
        + _WHILE_BUILT * max(sizes, default=0)
        + _GB["toolchain"] * len(toolchains)
        + _GB["cell"] * len(cells)
    )
