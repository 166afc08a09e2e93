"""Find the former self of each cell and case at a git ref, for `run --against`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import words
from harness.analysis.moves import successors
from harness.errors import InputError
from harness.matrix import sources
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.matrix.pins import read_requirements
from harness.packages.cache import Cache
from harness.packages.locking.lock import Lock, read_lock
from harness.packages.locking.recipe import AnyRecipe
from harness.progress import Progress
from harness.results.plan import Against, PlannedCell
from harness.runner.locks import Locked, complete_lock
from harness.runner.request import cases_of
from harness.runner.revision import Copy, Revision
from harness.runner.torchdata import recipe_of
from harness.suites import Case, fingerprints


@dataclass(frozen=True)
class Former:
    """The project at a ref. Its matrix names the files of a copy, and has today's data."""

    copy: Copy
    matrix: Matrix
    # The cell at the ref, by the id of today's.
    cells: Mapping[str, Cell]
    notes: Sequence[str]

    def lock(self, today: Locked, cache: Cache, progress: Progress) -> Lock:
        """Complete the ref's lock. What it lacks is as in today's, so that it does not differ."""
        with _at(self.copy):
            own = read_lock(self.matrix.lock_path)
            start = today.lock.only(part for part in today.lock.parts if not own.knows(part))
            stored = Lock(start.parts | own.parts, own.impossible, start.notes | own.notes)
            matrix = replace(self.matrix, cells=tuple(self.cells.values()))
            return complete_lock(matrix, stored, cache, progress)

    def why_impossible(self, cell_id: str, lock: Lock) -> str | None:
        cell = self.cells.get(cell_id)
        return lock.why_impossible(cell, self.matrix.requirements) if cell else None

    def recipes(self, cells: Sequence[Cell], lock: Lock) -> dict[Cell, AnyRecipe]:
        """Return the former self of each cell that has one."""
        found = {
            cell.id: self.cells[cell.id]
            for cell in cells
            if cell.id in self.cells and not self.why_impossible(cell.id, lock)
        }
        return {
            replace(old, former=True, former_of=name): recipe_of(
                old, self.matrix.requirements, lock
            )
            for name, old in found.items()
        }

    def cases(self, cases: Sequence[Case], cores: int | None = None) -> list[Case]:
        """Give each case of the user's code what its former self runs, and mark the new ones."""
        known = {case.id: case for case in cases_of(self.matrix, cores)}
        return [self._case(case, known.get(case.id)) for case in cases]

    def _case(self, case: Case, old: Case | None) -> Case:
        if old is None or old.script is None:
            return replace(case, is_new=old is None)
        folders = map(self.copy.linked_from, (old.script.resolve().parent, *old.python_path))
        return replace(case, former=replace(old, linked=tuple(filter(None, folders))))

    def record(self, today: Matrix, cases: Sequence[Case], lock: Lock) -> Against:
        """Say what was added, edited and removed since the ref."""
        kept, revision = {case.id for case in cases_of(today)}, self.copy.revision
        compared = {cell.former_of for cell in self.recipes(today.cells, lock)}
        paired = set(self.cells.values())
        return Against(
            ref=revision.ref,
            commit=revision.commit,
            new_cells=[cell.id for cell in today.cells if cell.id not in compared],
            new_cases=[case.id for case in cases if case.is_new],
            edited_cases=[
                c.id for c in cases if c.former and c.former.fingerprint != c.fingerprint
            ],
            removed_cells=[cell.id for cell in self.matrix.cells if cell not in paired],
            removed_cases=[case.id for case in cases_of(self.matrix) if case.id not in kept],
            notes=[*self.notes, *self._shared_code(cases)],
        )

    def _shared_code(self, cases: Sequence[Case]) -> Iterator[str]:
        files = dict.fromkeys(
            path.resolve()
            for case in cases
            if case.former and case.former.script
            for path in fingerprints.source_files(case.former.script, case.former.python_path)
        )
        if shared := [str(path) for path in files if not path.is_relative_to(self.copy.tree)]:
            yield f"Both sides run today's {words.some(shared)}, which git does not track here."


@contextmanager
def former_at(revision: Revision, today: Matrix, cache: Cache) -> Iterator[Former]:
    """Copy the ref for as long as the run lasts, and read its matrix."""
    with TemporaryDirectory(dir=cache.folder("scratch")) as scratch:
        copy = revision.copy_into(Path(scratch).resolve())
        path, notes = copy.of(today.path.parent) / today.path.name, []
        try:
            written = load(path) if path.is_file() and not copy.is_shared(path) else today
        except InputError as error:
            written, cause = today, error.cause.replace(f"{copy.tree}/", "")
            notes.append(f"Both sides have today's matrix, because at {revision.ref}: {cause}")
        suites = {name: today.suites.get(name, own) for name, own in written.suites.items()}
        with _at(copy):
            matrix = replace(_relocated(written, copy), path=path, data=today.data, suites=suites)
        yield Former(copy, matrix, _pairs(matrix, today), notes)


@contextmanager
def _at(copy: Copy) -> Iterator[None]:
    """Name the ref in an error, and not the folder of its copy."""
    try:
        yield
    except InputError as error:
        cause = error.cause.replace(f"{copy.tree}/", "")
        step = "Choose another ref, or measure the working tree alone."
        raise InputError(f"At {copy.revision.ref}: {cause}", step) from None


def _relocated(matrix: Matrix, copy: Copy) -> Matrix:
    """Make a matrix name the copy's files, and drop what the ref lacks.

    Even the ref's own matrix needs this, as an absolute path would lead to the working tree.
    """

    def exists(path: Path) -> bool:
        return copy.of(path).is_file() and not copy.is_shared(copy.of(path))

    def script(path: Path) -> Path:
        # A link keeps its own name, because that is in the case's id.
        return (
            copy.of(path) if path.resolve().name == path.name else copy.of(path.parent) / path.name
        )

    def cells() -> Iterator[Cell]:
        for cell in matrix.cells:
            if not cell.pins:
                yield cell
            elif (file := copy.of(matrix.path.parent / Path(cell.pins.name).expanduser())).exists():
                yield cell.on_pins(read_requirements(file, cell.pins.name))

    places = {place for cell in matrix.cells if (place := sources.folder_of(cell.pillow))}
    return replace(
        matrix,
        cells=tuple(cells()),
        moved_checkouts={place: copy.of(matrix.checkout(place)) for place in places},
        named_baseline=None,
        scripts=tuple(script(path) for path in matrix.scripts if exists(path)),
        loaders=tuple(
            replace(own, path=script(own.path)) for own in matrix.loaders if exists(own.path)
        ),
        python_path=tuple(path for path in map(copy.of, matrix.python_path) if path.is_dir()),
    )


def _pairs(former: Matrix, today: Matrix) -> dict[str, Cell]:
    """Match cells by id, then by an edited version, and then the only two that are left."""
    old = {cell.id: cell for cell in former.cells}
    before, after = ([PlannedCell(c.id, c.axes) for c in m.cells] for m in (former, today))
    pairs = successors(before, after)
    removed = old.keys() - pairs.values()
    added = {cell.id for cell in today.cells} - pairs.keys()
    if len(removed) == len(added) == 1:
        pairs[added.pop()] = removed.pop()
    return {name: old[earlier] for name, earlier in pairs.items()}
