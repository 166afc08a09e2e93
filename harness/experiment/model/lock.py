"""Choose and lock the one environment in which the matrix's `model` runs."""

from collections.abc import Sequence

from harness.errors import InputError
from harness.matrix.axes import FROM_PYPI, LATEST, NONE
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.cache import Cache
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import Part, PartKind, needed_parts
from harness.packages.update import missing_parts
from harness.progress import Progress


def environment(matrix: Matrix, lock: Lock) -> tuple[Cell, Sequence[str]]:
    """Return the model's cell and its requirements. The cell is the baseline, if that has torch."""
    matrix = lock.narrow(matrix)
    fitting = (c for c in (matrix.baseline, *matrix.cells) if not c.taken_as_is and c.torch != NONE)
    cell = next(fitting, None) or Cell.of({"torch": LATEST + FROM_PYPI})
    from_hub = isinstance(matrix.model, str)
    return cell, (*matrix.packages, "timm") if from_hub else matrix.requirements


def weights(name: str) -> Part:
    return Part(PartKind.MODEL, requirements=(name,))


def lock_model(matrix: Matrix, lock: Lock, stored: Lock, cache: Cache, progress: Progress) -> None:
    """Add the model's parts to a complete lock. Locked weights never move."""
    if matrix.model is None:
        return
    cell, requirements = environment(matrix, lock)
    parts = needed_parts([cell], requirements)
    parts += [weights(matrix.model)] if isinstance(matrix.model, str) else []
    missing = [part for part in parts if not lock.knows(part)]
    # Packages that were solved for a stack which has moved since are solved again.
    known = stored.only(
        part
        for part in missing
        if lock.parts.get(part.stack) in (None, stored.parts.get(part.stack))
    )
    lock.parts = known.parts | lock.parts
    missing_parts.complete(lock, missing, cache, progress)
    if reason := lock.why_impossible(cell, requirements):
        raise InputError(
            f"{matrix.path}: the model cannot be installed in {cell.id}: {reason}.",
            "Choose a baseline in which it can, or take `model` out.",
        )
