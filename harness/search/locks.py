"""Lock the setups of a search, so that they differ only in what the search changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from harness.errors import ImpossibleError, InputError
from harness.experiment.builder import CellBuilder
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.git import checkouts
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import Lock, read_lock
from harness.packages.lock.parts import Part, PartKind, needed_parts, parts_of
from harness.packages.solve import sdists
from harness.packages.solve.resolver import Resolver
from harness.packages.update import missing_parts, preferences
from harness.progress import Progress
from harness.shipped import shipped


class Lockable(Protocol):
    @property
    def cell(self) -> Cell: ...

    @property
    def requirements(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Anchor:
    """Where the setups of a search take their other packages from.

    They keep `files`. Without those, they keep the files of the first of `ends` that can be
    installed, or else of the first of `inner`.
    """

    files: Sequence[File] = ()
    ends: Sequence[Lockable] = ()
    inner: Sequence[Lockable] = ()


class SearchLock:
    """Adds setups to a lock. What each gets depends on the anchor, and on no other setup."""

    def __init__(
        self, lock: Lock, start: Lock, resolver: Resolver, cache: Cache, anchor: Anchor
    ) -> None:
        """`start` is what `lock` held when the search began. A resumed search has more."""
        self.lock, self.resolver = lock, resolver
        self._start, self._cache, self._anchor = Lock(dict(start.parts)), cache, anchor

    @property
    def kept(self) -> Sequence[File]:
        """Return the files of the anchor."""
        return self._anchored[0]

    def add(self, setup: Lockable, keeps: Sequence[File] = ()) -> None:
        """Lock a setup. It keeps the anchor's files, unless it has a date or `keeps` others."""
        if not keeps and not setup.cell.as_of:
            keeps = self.kept
        self.add_parts(needed_parts([setup.cell], setup.requirements), keeps)

    def add_parts(self, parts: Sequence[Part], keeps: Sequence[File] = ()) -> None:
        self._complete(parts, keeps, self._anchored[1])

    def add_exactly(self, setup: Lockable) -> None:
        """Lock requirements that are all pins, without what their metadata ask for."""
        if part := parts_of(setup.cell, setup.requirements).get("packages"):
            pins = (text.partition("==") for text in setup.requirements)
            pypi, python = self.resolver.pypi, setup.cell.python
            try:
                files = [sdists.file(pypi, name, version, python) for name, _, version in pins]
                self.lock.parts[part] = tuple(files)
            except ImpossibleError as error:
                self.lock.impossible[part] = error.cause
        self.add(setup)

    @cached_property
    def _anchored(self) -> tuple[Sequence[File], Lock]:
        """Lock the anchor. Return its files, and the lock that setups take preferences from."""
        files, earlier = self._anchor.files, Lock(dict(self._start.parts))

        def add(setup: Lockable) -> Sequence[File]:
            if setup.cell.why_impossible():
                return files
            parts = needed_parts([setup.cell], setup.requirements)
            self._complete(parts, files, earlier)
            earlier.parts |= {p: self.lock.parts[p] for p in parts if p in self.lock.parts}
            return files or locked_files(setup.cell, setup.requirements, self.lock)

        for end in self._anchor.ends:
            files = add(end)
        for setup in self._anchor.inner:
            files = files or add(setup)
        return files, earlier

    def _complete(self, parts: Sequence[Part], keeps: Sequence[File], earlier: Lock) -> None:
        preferred = preferences.like_a_cell(keeps, earlier, parts)
        missing_parts.complete(self.lock, parts, self._cache, Progress(), preferred, self.resolver)


def starting_lock(matrix: Matrix | None, own: Lock | None = None) -> Lock:
    """Add the matrix's pins to those that imgmatrix ships, whose images are often built already."""
    lock = read_lock(shipped("matrix.lock"))
    parts = {
        part: files for part, files in lock.parts.items() if part.kind is not PartKind.PACKAGES
    }
    own = own or (read_lock(matrix.lock_path) if matrix else Lock())
    lock = Lock(parts | own.parts, dict(own.impossible))
    if matrix:
        checkouts.pin_folders(matrix, lock, Cache.default())
    return lock


def locked_files(cell: Cell, requirements: Sequence[str], lock: Lock) -> Sequence[File]:
    """Return the packages that the lock holds for a cell, if it has the cell."""
    if not all(part in lock.parts for part in parts_of(cell, requirements).values()):
        return ()
    cell_files = CellFiles.of(cell, requirements, lock)
    return (*cell_files.stack, *cell_files.packages)


def pin(cell: Cell, requirements: Sequence[str], lock: Lock, builder: CellBuilder) -> Cell:
    """Pin a floating cell to its locked releases, and add the pinned cell to the lock."""
    if not cell.floats:
        return cell
    parts = needed_parts([cell], requirements)
    missing_parts.complete(lock, parts, builder.cache, builder.progress)
    if reason := lock.why_impossible(cell, requirements):
        raise InputError(f"{cell.id} cannot exist: {reason}.", "Choose another cell.")
    pinned = CellFiles.of(cell, requirements, lock).pinned(cell)
    for role, part in parts_of(cell, requirements).items():
        lock.parts[parts_of(pinned, requirements)[role]] = lock.parts[part]
    return pinned
