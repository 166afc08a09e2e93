"""Judge a change in memory from several processes on each side.

A loader's peak differs by a third from one process to the next, and a rare process shows growth
where there is none. So the rule uses the order of the readings, and assumes no distribution.
"""

from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.gate.changes import PASS_FACTOR, Side, memory_change
from harness.results.kinds import ChangeKind
from harness.results.run import Memory

# The processes on each side: the fewest for a pass, the fewest for a regression, and the most.
PROCESSES_TO_PASS, PROCESSES_TO_FAIL, MOST_PROCESSES = 3, 5, 20


class MemoryRange(NamedTuple):
    """The ends of the range in which a case's typical memory lies."""

    low: Side
    high: Side


def memory_range(memory: Memory) -> MemoryRange:
    low_peak, high_peak = _ends(memory.peaks)
    low_growth, high_growth = _ends(memory.growths)
    return MemoryRange(
        Side(peak_bytes=low_peak, growth_bytes=low_growth),
        Side(peak_bytes=high_peak, growth_bytes=high_growth),
    )


def proven_change(before: Memory, after: Memory) -> ChangeKind | None:
    """Return the change that holds even between the nearest ends of the two ranges."""
    old, new = memory_range(before), memory_range(after)
    if memory_change(old.high, new.low) == ChangeKind.MEMORY:
        return ChangeKind.MEMORY
    if memory_change(old.low, new.high) == ChangeKind.LESS_MEMORY:
        return ChangeKind.LESS_MEMORY
    return None


def is_undecided(before: Memory, after: Memory) -> bool:
    """Tell whether the readings show neither a regression nor a pass."""
    if proven_change(before, after) == ChangeKind.MEMORY:
        return False
    worst = memory_change(memory_range(before).low, memory_range(after).high, PASS_FACTOR)
    return worst == ChangeKind.MEMORY


def needs_more_processes(before: Memory, after: Memory) -> bool:
    processes = min(len(before.peaks), len(after.peaks))
    if processes == 0 or processes >= MOST_PROCESSES:
        return False
    if processes < PROCESSES_TO_PASS or is_undecided(before, after):
        return True
    if proven_change(before, after) == ChangeKind.MEMORY:
        return processes < PROCESSES_TO_FAIL
    # It would pass, but the medians are beyond the limit, and more processes may prove that.
    return memory_change(typical_side(before), typical_side(after)) == ChangeKind.MEMORY


def typical_side(memory: Memory) -> Side:
    return Side(peak_bytes=memory.peak_bytes, growth_bytes=memory.growth_bytes)


def _ends(readings: Sequence[int]) -> tuple[int | None, int | None]:
    """Return the least and the greatest reading, after dropping outliers if there are many.

    One reading is dropped at each end from 8 readings on, two from 12, and so on. The median then
    lies between the ends at least 9 times in 10, from 5 readings on.
    """
    if not readings:
        return None, None
    ordered = sorted(readings)
    dropped = max(0, len(ordered) // 4 - 1)
    return ordered[dropped], ordered[-1 - dropped]
