"""Bring a matrix's lock up to date, or upgrade it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.environment.floating import is_floating
from harness.errors import InputError
from harness.experiment.model.lock import lock_model
from harness.experiment.torchdata import files_of, lock_torchdata
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.packages.cache import Cache, write_atomically
from harness.packages.git import checkouts
from harness.packages.lock.cell_files import AnyCellFiles, CellFiles
from harness.packages.lock.file import Lock, read_lock
from harness.packages.lock.parts import CORPUS, Part, needed_parts, parts_of
from harness.packages.update import missing_parts, preferences, upgrades
from harness.progress import Progress
from harness.shipped import shipped


@dataclass(frozen=True)
class Locked:
    """A matrix with only the cells that can be installed. Only an upgrade has a `former` lock."""

    matrix: Matrix
    lock: Lock
    former: Lock | None = None
    # Why `latest` is not the newest release, in the cells that were locked just now.
    held_back: Mapping[Cell, Sequence[str]] = field(default_factory=dict)

    def files(self, cell: Cell) -> AnyCellFiles:
        return files_of(cell, self.matrix.requirements, self.lock)

    def former_files(self, cell: Cell) -> AnyCellFiles | None:
        """Return the cell's files before the upgrade, if the cell existed and has changed."""
        if self.former is None or self.former.why_impossible(cell, self.matrix.requirements):
            return None
        cell_files = files_of(cell, self.matrix.requirements, self.former)
        return None if cell_files == self.files(cell) else cell_files

    def former_selves(self, cells: Sequence[Cell]) -> dict[Cell, AnyCellFiles]:
        """Return the former self of each cell that the upgrade changes, with its files."""
        return {
            replace(cell, former=True): files
            for cell in cells
            if (files := self.former_files(cell))
        }

    def save_if_needed(self) -> None:
        """Save it, unless the matrix has only existing environments, which need no lock."""
        if _has_parts(self.matrix):
            self.save()

    def save(self, path: Path | None = None) -> None:
        path = path or self.matrix.lock_path
        if self.lock != read_lock(path):
            write_atomically(path, self.lock.text().encode())


def lock_matrix(matrix: Matrix, cache: Cache, progress: Progress, pre: bool = False) -> Locked:
    """Add what the matrix's lock lacks. Nothing is written until `Locked.save`."""
    lock = _completed(matrix, cache, progress, pre)
    locked, stored = Locked(_narrowed(matrix, lock, progress), lock), read_lock(matrix.lock_path)
    return _with_held_back(locked, lock.parts.keys() - stored.parts.keys(), cache, progress)


def upgrade_matrix(
    matrix: Matrix, cache: Cache, progress: Progress, pre: bool = False, globs: Sequence[str] = ()
) -> Locked:
    """Upgrade the floating versions of the cells that the globs choose."""
    former = _completed(matrix, cache, progress, pre, before_upgrade=True)
    chosen = select_cells(matrix, globs, keep_baseline=False)
    # All cells on one floating Python must be upgraded together.
    pythons = {cell.python for cell in chosen if is_floating(cell.python)}
    cells = [cell for cell in matrix.cells if cell in chosen or cell.python in pythons]
    parts = needed_parts(matrix.cells, matrix.requirements)
    moving = set(needed_parts(cells, matrix.requirements))
    wanted = [part for part in parts if part in moving]
    lock = upgrades.upgrade(former.only(parts), wanted, cache, progress, matrix.origins, pre)
    lock_torchdata(matrix, lock, former, cache, progress)
    lock_model(matrix, lock, former, cache, progress)
    locked = Locked(_narrowed(matrix, lock, progress), lock, former)
    return _with_held_back(locked, wanted, cache, progress)


def upgrade_to(matrix: Matrix, path: Path, cache: Cache, progress: Progress) -> Locked:
    """Upgrade to a lock that was written earlier, so that several runners get the same one."""
    lock = read_lock(path)
    if not all(map(lock.knows, needed_parts(matrix.cells, matrix.requirements))):
        raise InputError(
            f"{path} is not a lock of {matrix.path}.",
            f"Write it with: imgmatrix lock --upgrade -o {path}",
        )
    former = _completed(matrix, cache, progress, pre=False, before_upgrade=True)
    locked = Locked(_narrowed(matrix, lock, progress), lock, former)
    return _with_held_back(locked, lock.parts, cache, progress)


def _completed(
    matrix: Matrix, cache: Cache, progress: Progress, pre: bool, before_upgrade: bool = False
) -> Lock:
    return complete_lock(matrix, read_lock(matrix.lock_path), cache, progress, pre, before_upgrade)


def complete_lock(
    matrix: Matrix,
    stored: Lock,
    cache: Cache,
    progress: Progress,
    pre: bool = False,
    before_upgrade: bool = False,
) -> Lock:
    """Return the lock of a matrix: what it needs of `stored`, and what that lacks."""
    parts = needed_parts(matrix.cells, matrix.requirements)
    lock = upgrades.inherit(stored, parts, before_upgrade)
    if not _has_parts(matrix) and CORPUS not in lock.parts:
        # Then nothing else needs an index, and the machine may have no network.
        lock.parts[CORPUS] = read_lock(shipped("matrix.lock")).parts[CORPUS]
    checkouts.pin_folders(matrix, lock, cache)
    kept = preferences.after_an_edit(stored, parts)
    missing_parts.complete(lock, parts, cache, progress, kept, origins=matrix.origins, pre=pre)
    lock_torchdata(matrix, lock, stored, cache, progress)
    lock_model(matrix, lock, stored, cache, progress)
    return lock


def _has_parts(matrix: Matrix) -> bool:
    """Tell whether the matrix has more to lock than the corpus. Existing environments have not."""
    is_existing = (cell.existing and not cell.existing.overlay for cell in matrix.cells)
    return not all(is_existing) or bool(matrix.model)


def _with_held_back(
    locked: Locked, fresh: Collection[Part], cache: Cache, progress: Progress
) -> Locked:
    """Say where the `fresh` parts have a `latest` that is not the newest release."""
    matrix, roles = locked.matrix, {}
    kept_pythons = {part.python for part in locked.lock.parts if part not in fresh}
    for cell in (cell for cell in matrix.cells if cell.floats):
        parts = parts_of(cell, matrix.requirements)
        if own := {role for role, part in parts.items() if part in fresh}:
            roles[cell] = own if cell.python in kept_pythons else {*own, "python"}
    if not roles:
        return locked
    from harness.packages.solve.resolver import Resolver
    from harness.packages.update.held_back import held_back  # Slow to import.

    indexes = Resolver(cache)
    notes = {
        cell: held_back(cell, CellFiles.of(cell, matrix.requirements, locked.lock), own, indexes)
        for cell, own in roles.items()
    }
    for note in dict.fromkeys(note for own in notes.values() for note in own):
        progress.say(f"note: {note}")
    return replace(locked, held_back=notes)


def _narrowed(matrix: Matrix, lock: Lock, progress: Progress) -> Matrix:
    narrowed = lock.narrow(matrix)
    for cell, reason in narrowed.impossible.items():
        if cell not in matrix.impossible:
            progress.say(f"{cell.id} is left out: {reason}.")
    all_files = (files_of(cell, matrix.requirements, lock) for cell in narrowed.cells)
    for note in dict.fromkeys(note for cell_files in all_files for note in cell_files.notes):
        progress.say(f"note: {note}")
    return narrowed
