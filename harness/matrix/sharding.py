"""Divide the cells among several runners."""

from collections.abc import Sequence

from harness.matrix.axes import NONE
from harness.matrix.cells import Cell

# A share may differ from an even one by this fraction, if that saves building a stack twice.
SLACK = 0.2


def anchors(cells: Sequence[Cell], baseline: Cell) -> list[Cell]:
    """Return the cells of every share: the baseline, and a cell with torch if it has none."""
    with_torch = [cell for cell in cells if cell.torch != NONE]
    return [baseline, *(with_torch[:1] if baseline.torch == NONE else ())]


def shares(cells: Sequence[Cell], baseline: Cell, count: int) -> list[list[Cell]]:
    """Divide the other cells into `count` shares. Cut between two stacks where that is near."""
    shared = anchors(cells, baseline)
    stacks: dict[tuple[str, str], list[Cell]] = {_stack(cell): [] for cell in (*shared, *cells)}
    for cell in cells:
        if cell not in shared:
            stacks[_stack(cell)].append(cell)
    row = [cell for own in stacks.values() for cell in own]
    borders = [n for n in range(1, len(row)) if _stack(row[n - 1]) != _stack(row[n])]
    cuts = [0]
    for left in range(count, 1, -1):
        share = (len(row) - cuts[-1]) / left
        even = cuts[-1] + share
        near = [n for n in borders if n > cuts[-1] and abs(n - even) < max(1, SLACK * share)]
        cuts.append(min(near, key=lambda n: abs(n - even), default=round(even)))
    return [row[start:end] for start, end in zip(cuts, [*cuts[1:], len(row)], strict=True)]


def _stack(cell: Cell) -> tuple[str, str]:
    return cell.python, cell.torch
