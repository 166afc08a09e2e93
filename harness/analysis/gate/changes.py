"""Decide what changed between two sides, for the gate, searches, `compare` and `history`."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.results.kinds import ChangeKind, Status, Verdict

# A peak of memory must grow by more than both of these.
MEMORY_SHARE, MEMORY_BYTES = 0.10, 5 << 20
# The same for the memory that each call keeps, which is measured less exactly.
GROWTH_SHARE, GROWTH_BYTES = 0.25, 1 << 10
# A time or a peak passes the gate if at worst it is below this many times its limit.
PASS_FACTOR = 3
_TIME_CHANGES = {Verdict.SLOWER: ChangeKind.SLOWER, Verdict.FASTER: ChangeKind.FASTER}


class Side(NamedTuple):
    """One case in one environment."""

    status: Status = Status.OK
    peak_bytes: int | None = None
    growth_bytes: int | None = None


class Changes(NamedTuple):
    """The change in each respect. None means that none was found, not that both are equal."""

    status: ChangeKind | None = None
    time: ChangeKind | None = None
    output: ChangeKind | None = None
    memory: ChangeKind | None = None

    def kinds(self) -> Iterator[ChangeKind]:
        return filter(None, self)


def find_changes(
    before: Side, after: Side, verdict: Verdict | None = None, output_changed: bool | None = None
) -> Changes:
    """Return how `after` differs from `before`.

    Time and output are known only for the pair: `verdict` comes from timing/, and
    `output_changed` from outputs/. They count only if the case works on both sides.
    """
    if before.status == after.status == Status.OK:
        return Changes(
            time=_TIME_CHANGES.get(verdict) if verdict else None,
            output=ChangeKind.OUTPUT if output_changed else None,
            memory=memory_change(before, after),
        )
    if before.status == Status.OK:
        return Changes(ChangeKind.ERROR)
    if after.status == Status.OK:
        return Changes(ChangeKind.FIXED)
    return Changes(ChangeKind.STATUS if before.status != after.status else None)


def growth_change(before: Side, after: Side, factor: int = 1) -> ChangeKind | None:
    """Return how the memory that each call keeps has changed."""
    limits = factor * GROWTH_SHARE, factor * GROWTH_BYTES
    return _size_change(before.growth_bytes, after.growth_bytes, *limits)


def memory_change(before: Side, after: Side, factor: int = 1) -> ChangeKind | None:
    """Count a higher peak or more growth as a regression, even if the other has fallen.

    `factor` multiplies the limits.
    """
    limits = factor * MEMORY_SHARE, factor * MEMORY_BYTES
    peak = _size_change(before.peak_bytes, after.peak_bytes, *limits)
    if peak == ChangeKind.MEMORY:
        return peak
    return growth_change(before, after, factor) or peak


def _size_change(
    before: int | None, after: int | None, share: float, least: int
) -> ChangeKind | None:
    if before is None or after is None:
        return None
    if abs(after - before) <= max(least, share * min(before, after)):
        return None
    return ChangeKind.MEMORY if after > before else ChangeKind.LESS_MEMORY
