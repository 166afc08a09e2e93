"""Decide which item or which cell to try next. The caller runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import TypeVar

T = TypeVar("T")
Axes = frozenset[str]

# A cell counts as equal to one of the two ends if it is within this share of their difference.
NEAR = 0.25


def narrow(items: Sequence[T], position: Callable[[T, T, T], float | None]) -> tuple[T, T]:
    """Return the two nearest items that can be tested and differ. The two ends must differ.

    `position(low, middle, high)` is 0 for a middle like the low one, 1 for one like the high, and
    None for one that cannot be tested. The half that holds most of the difference is kept.
    """
    low, high = 0, len(items) - 1
    skipped: set[int] = set()
    while True:
        # Untestable items are often neighbours, so try the one that is farthest from them all.
        marks = [low, *sorted(index for index in skipped if low < index < high), high]
        left, right = max(pairwise(marks), key=lambda pair: pair[1] - pair[0])
        if right - left < 2:
            return items[low], items[high]
        middle = (left + right) // 2
        found = position(items[low], items[middle], items[high])
        if found is None:
            skipped.add(middle)
        elif found < 0.5:
            low = middle
        else:
            high = middle


@dataclass(frozen=True)
class Blame:
    axes: Axes
    # The pairs of cells that show it. Each cell is given by the axes where it is not the first.
    steps: tuple[tuple[Axes, Axes], ...]
    # Whether each axis makes the difference alone. Otherwise it takes them all.
    separately: bool = False
    # False if the cells that would tell the axes apart cannot be tested.
    exact: bool = True


def blame(axes: Sequence[str], position: Callable[[Axes], float | None]) -> Blame:
    """Find the axes behind the difference between two cells.

    `position(moved)` places the cell that has the second's values on those axes and the first's on
    the rest: 0 is like the first, 1 like the second, and None cannot be tested.
    """
    none: Axes = frozenset()
    ends = {none: 0.0, frozenset(axes): 1.0}

    @cache
    def place(moved: Axes) -> float | None:
        return ends[moved] if moved in ends else position(moved)

    def shows(moved: Axes) -> bool:
        return (place(moved) or 0) >= 1 - NEAR

    if alone := [frozenset([axis]) for axis in axes if shows(frozenset([axis]))]:
        steps = tuple((none, one) for one in alone)
        return Blame(none.union(*alone), steps, separately=len(alone) > 1)

    # Start from all axes, and drop those that the difference does not need. If a cell cannot be
    # tested, drop several at once. A subset of a harmless set is harmless too.
    least = frozenset(axes)
    harmless: list[Axes] = []
    for size in range(len(axes) - 1, 1, -1):
        for subset in map(frozenset, combinations(axes, size)):
            if subset < least and not any(subset <= other for other in harmless):
                if shows(subset):
                    least = subset
                elif place(subset) is not None:
                    harmless.append(subset)
    needed = frozenset(axis for axis in sorted(least) if place(least - {axis}) is not None)
    # The other axes moved only because the cell cannot exist without them. They are not blamed
    # if they change nothing by themselves.
    rest = place(least - needed)
    if needed and rest is not None and rest <= NEAR:
        return Blame(needed, tuple((least - {axis}, least) for axis in sorted(needed)))
    return Blame(least, ((none, least),), exact=False)
