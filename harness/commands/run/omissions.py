"""Find what a matrix asks for but a run does not cover, so that the report can say so."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from harness.experiment.builder import planned_cell
from harness.experiment.cases import cases_of
from harness.experiment.locks import Locked
from harness.matrix.accept import unmatched
from harness.matrix.model import Matrix


def left_out(written: Matrix, locked: Locked, globs: Sequence[str]) -> dict[str, str]:
    """Return why each cell that a gate should have judged cannot be installed.

    A grid may have combinations that cannot exist anywhere. One of those counts only if it has a
    value that no other cell has. In an upgrade, a cell counts if the former lock had it.
    """
    matrix, former = locked.matrix, locked.former
    if former:
        lost = set(former.narrow(written).cells) - set(matrix.cells)
        return {cell.id: why for cell, why in matrix.impossible.items() if cell in lost}
    values = {item for cell in matrix.cells for item in cell.axes.items()}
    found = {}
    for cell, why in matrix.impossible.items():
        is_covered = cell in written.impossible and values.issuperset(cell.axes.items())
        is_selected = not globs or any(fnmatchcase(cell.id, glob) for glob in globs)
        if is_selected and not is_covered:
            found[cell.id] = why
    return found


def accept_warnings(locked: Locked) -> list[str]:
    """Warn of each `accept` entry that matches nothing in the whole matrix."""
    matrix = locked.matrix
    if not matrix.accept:
        return []
    cells = [cell.id for cell in (*matrix.cells, *matrix.impossible)]
    cells += [planned_cell(cell, locked.files(cell)).pinned for cell in matrix.cells]
    return list(unmatched(matrix.accept, cells, [case.id for case in cases_of(matrix)]))
