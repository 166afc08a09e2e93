"""Add TorchData to the cells whose torch it supports, if a suite needs it."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from harness.errors import Error
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.cache import Cache
from harness.packages.lock.cell_files import AnyCellFiles, AsIsFiles, CellFiles
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import parts_of
from harness.packages.update import missing_parts
from harness.packages.update.preferences import Preferences
from harness.progress import Progress
from harness.suites import SUITES

# The release for each torch and those after it. It imports torch's private names, which move, and
# 0.9.0 is the last with DataPipes.
_RELEASES = {
    "1.12": "0.4.1",
    "1.13": "0.5.1",
    "2.0": "0.6.1",
    "2.1": "0.7.1",
    "2.3": "0.8.0",
    "2.5": "0.9.0",
}


def lock_torchdata(
    matrix: Matrix, lock: Lock, stored: Lock, cache: Cache, progress: Progress
) -> None:
    """Add to a complete lock a second set of packages, with TorchData, for each stack it fits."""
    if not any(SUITES[name].needs_torchdata for name in matrix.suites):
        return
    wanted = {cell: _wanted(cell, matrix.requirements, lock) for cell in lock.narrow(matrix).cells}
    plain = {
        parts_of(cell, own)["packages"]: parts_of(cell, matrix.requirements)["packages"]
        for cell, own in wanted.items()
        if own
    }
    unchanged = {part for part, files in lock.parts.items() if stored.parts.get(part) == files}
    known = stored.only(part for part, own in plain.items() if {own, own.stack} <= unchanged)
    preferences = Preferences.of(lock, {part: lock.parts[own] for part, own in plain.items()})
    lock.parts.update(known.parts)
    lock.impossible.update(known.impossible)
    try:
        missing_parts.complete(lock, list(plain), cache, progress, preferences)
    except Error as error:
        progress.say(f"TorchData is left out: {error.cause}")


def with_torchdata(cell: Cell, requirements: Sequence[str], lock: Lock) -> Sequence[str]:
    """Return the cell's requirements, and TorchData if the lock holds it for this cell."""
    wanted = _wanted(cell, requirements, lock)
    locked = wanted and parts_of(cell, wanted)["packages"] in lock.parts
    return wanted if locked else requirements


def files_of(cell: Cell, requirements: Sequence[str], lock: Lock) -> AnyCellFiles:
    if cell.taken_as_is:
        return AsIsFiles.of(cell, lock)
    return CellFiles.of(cell, with_torchdata(cell, requirements, lock), lock)


def _wanted(cell: Cell, requirements: Sequence[str], lock: Lock) -> tuple[str, ...]:
    """Add TorchData to the requirements. Return nothing if none fits, or the user chose one."""
    if cell.taken_as_is or any(Requirement(text).name == "torchdata" for text in requirements):
        return ()
    stack = lock.parts.get(parts_of(cell, ())["stack"], ())
    torch = Version(next((file.version for file in stack if file.name == "pytorch"), "0"))
    fitting = [release for first, release in _RELEASES.items() if torch >= Version(first)]
    return (*requirements, f"torchdata=={fitting[-1]}") if fitting else ()
