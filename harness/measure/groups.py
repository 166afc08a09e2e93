"""Split cells that do not fit in memory together into groups that each hold the baseline."""

import math
from collections.abc import Collection, Iterable, Sequence

from harness.matrix.cells import FORMER
from harness.measure.worker import Runtime
from harness.suites import Case

MB = 1 << 20
# Upper estimates of the memory for a worker, for each process of a case, and for a script.
_WITH_TORCH = {"worker": 300 * MB, "process": 120 * MB, "script": 400 * MB}
_WITHOUT_TORCH = {"worker": 50 * MB, "process": 80 * MB, "script": 150 * MB}
USABLE_SHARE = 0.8
# With more, a turn would last so long that the machine drifts within it.
LARGEST_GROUP = 24


def split_into_groups(
    runtimes: Sequence[Runtime],
    anchors: Collection[str],
    families: Iterable[Sequence[Case]],
    free_bytes: int,
) -> list[list[Runtime]]:
    """Split the cells into groups. Each has the anchors, which the others are compared with.

    Each has at least one other cell. A cell and its former self are always in the same group.
    """
    costs = _WITHOUT_TORCH if all(r.lacks_torch for r in runtimes) else _WITH_TORCH

    def cost(case: Case) -> int:
        return costs["script"] if case.script else costs["process"] * (1 + case.workers)

    largest_family = max((sum(map(cost, family)) for family in families), default=0)
    bytes_per_cell = costs["worker"] + largest_family
    shared = [runtime for runtime in runtimes if runtime.id in anchors]
    # A unit is a cell with its former self.
    by_cell: dict[str, list[Runtime]] = {}
    for runtime in runtimes:
        if runtime.id not in anchors:
            by_cell.setdefault(runtime.id.removesuffix(FORMER), []).append(runtime)
    units = list(by_cell.values())

    cells_per_group = min(LARGEST_GROUP, int(USABLE_SHARE * free_bytes / bytes_per_cell))
    largest_unit = max(map(len, units), default=1)
    units_per_group = max(1, (cells_per_group - len(shared)) // largest_unit)
    count = max(1, math.ceil(len(units) / units_per_group))
    groups = [list(shared) for _ in range(count)]
    for index, unit in enumerate(units):
        groups[index % count] += unit
    return groups
