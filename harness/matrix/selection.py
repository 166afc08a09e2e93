"""Choose cells and cases by globs. A glob that matches nothing is an error."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from harness.errors import InputError, suggest
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.suites import Case, Tier


def select_cells(matrix: Matrix, globs: Sequence[str], keep_baseline: bool = True) -> list[Cell]:
    baseline = matrix.baseline
    chosen = {cell for glob in globs for cell in _cells(matrix, glob)} or set(matrix.cells)
    return [c for c in matrix.cells if c in chosen or (keep_baseline and c == baseline)]


def one_cell(matrix: Matrix, glob: str) -> Cell:
    first, *others = _cells(matrix, glob)
    if others:
        raise InputError(
            f"'{glob}' matches {len(others) + 1} cells, and one is needed.",
            choose_among([cell.id for cell in (first, *others)]),
        )
    return first


def choose_among(ids: Sequence[str]) -> str:
    """Return the next step for a glob that matches several ids, where one is needed."""
    return "\n  ".join(["Choose among:", *ids[:20]])


def select_cases(cases: Sequence[Case], globs: Sequence[str], tier: Tier) -> list[Case]:
    """Return the cases of any tier that match the globs, or without globs those of the tier."""
    if not cases:
        raise InputError("The matrix has nothing to run.", "Add `suites` or `scripts` to it.")
    if not globs:
        return [case for case in cases if case.tier <= tier]
    ids = [case.id for case in cases]
    chosen: set[str] = set()
    for glob in globs:
        found = _matching(ids, glob) or _matching(ids, f"{glob.rstrip('/')}/*")
        if not found:
            advice = f"{suggest(glob, ids)} `imgmatrix list --cases` shows them all."
            raise InputError(f"No case matches '{glob}'.", advice)
        chosen |= found
    return [case for case in cases if case.id in chosen]


def _cells(matrix: Matrix, glob: str) -> list[Cell]:
    by_id = {cell.id: cell for cell in matrix.cells}
    if found := _matching(by_id, glob):
        return [cell for cell_id, cell in by_id.items() if cell_id in found]
    for cell, reason in matrix.impossible.items():
        if fnmatchcase(cell.id, glob):
            raise InputError(f"{cell.id} cannot exist: {reason}.", "Choose another cell.")
    partial = _matching(by_id, f"*{glob}*")
    advice = f"A glob covers the whole id: try '*{glob}*'." if partial else suggest(glob, by_id)
    raise InputError(f"No cell matches '{glob}'.", advice)


def _matching(ids: Iterable[str], glob: str) -> set[str]:
    return {name for name in ids if name == glob or fnmatchcase(name, glob)}
