"""Split cells that do not fit in memory together into groups that each hold the baseline."""

from collections.abc import Collection, Iterable, Sequence

from harness.matrix.cases import Case
from harness.matrix.cells import FORMER
from harness.measure.worker import Runtime

MB = 1 << 20
# Generous figures for a worker, for each process of a case, and for a script with its own imports.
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
    """Every group has the anchors, which the others are compared with, and at least one more.

    A cell and its former self are always in the same group.
    """
    costs = _WITHOUT_TORCH if all(s.lacks_torch for s in runtimes) else _WITH_TORCH

    def cost(case: Case) -> int:
        if case.suite == "script":
            return costs["script"]
        return costs["process"] * (1 + int(case.params.get("workers", 0)))

    each = costs["worker"] + max((sum(map(cost, family)) for family in families), default=0)
    shared = [runtime for runtime in runtimes if runtime.id in anchors]
    by_cell: dict[str, list[Runtime]] = {}
    for runtime in runtimes:
        if runtime.id not in anchors:
            by_cell.setdefault(runtime.id.removesuffix(FORMER), []).append(runtime)
    units = list(by_cell.values())
    room = min(LARGEST_GROUP, int(USABLE_SHARE * free_bytes / each)) - len(shared)
    count = max(1, -(-len(units) // max(1, room // max(map(len, units), default=1))))
    return [shared + [s for unit in units[index::count] for s in unit] for index in range(count)]
