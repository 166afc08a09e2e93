"""Find where `latest` was locked at something older than the newest release, and say why."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from harness.environment.versions import is_prerelease, version_key
from harness.errors import Error
from harness.matrix.axes import BUNDLED, FROM_PYPI, LATEST, split
from harness.matrix.cells import Cell
from harness.packages.indexes.settings import CHANNEL
from harness.packages.lock.cell_files import CellFiles
from harness.packages.solve.resolver import Resolver


def held_back(
    cell: Cell, cell_files: CellFiles, chosen: Collection[str], indexes: Resolver
) -> list[str]:
    """Return a note for each `latest` that is behind.

    `chosen` has the roles of the parts that were resolved just now. The others are only old.
    """
    notes = []
    # A note is no reason to fail, as where a job has its lock and cannot reach an index.
    with suppress(Error):
        if cell.python == LATEST and "python" in chosen:
            notes.append(_python_note(cell_files.python, indexes.conda.pythons()[-1]))
        notes += [
            _note(cell, cell_files, n, indexes) for role, n in _latest(cell) if role in chosen
        ]
    return [note for note in notes if note]


def _python_note(locked: str, newest: str) -> str | None:
    if version_key(locked) >= version_key(newest):
        return None
    return (
        f"python: latest is {locked}, not {newest}, for which torch or Pillow has no build. "
        f"Write python: {newest} to see which."
    )


def _latest(cell: Cell) -> Iterator[tuple[str, str]]:
    """Yield each package that the cell asks the latest of, with the role of its part."""
    name, version = split(cell.own.get("pillow", ""))
    if version == LATEST:
        yield "pillow", name
    if cell.own.get("torch", "").removesuffix(FROM_PYPI) == LATEST and not cell.torchvision:
        yield "stack", "torch"
    yield from (("packages", name) for name, value in cell.packages.items() if value == LATEST)


def _note(cell: Cell, cell_files: CellFiles, name: str, indexes: Resolver) -> str | None:
    locked = cell_files.versions.get("pytorch" if name == "torch" else name)
    final = [v for v in indexes.pypi.versions(name) if not is_prerelease(name, v)]
    if not locked or not final or version_key(locked) >= version_key(newest := final[-1]):
        return None
    python, start = cell_files.python, f"{name}: latest is {locked}, not {newest}"
    kind = "sdist" if name == split(cell.pillow)[0] and cell.jpeg != BUNDLED else "wheel"
    fits_python = indexes.pypi.find(name, newest, python, kind)
    if name == "torch" and not cell.torch.endswith(FROM_PYPI):
        return (
            f"{start}, because {CHANNEL} has no newer CPU build with a torchvision for Python "
            f"{python}. For PyPI's, write torch: {LATEST}{FROM_PYPI}"
            + ("." if fits_python else ", with another Python.")
        )
    if not fits_python:
        pythons = indexes.conda.pythons()
        fitting = [other for other in pythons if indexes.pypi.find(name, newest, other, kind)]
        step = f"Write python: {fitting[0]} for it." if fitting else "No Python of a cell has one."
        return f"{start}, which has no {kind} for Python {python}. {step}"
    other = "no torchvision on PyPI fits" if name == "torch" else "other packages do not allow"
    return f"{start}, which {other}. Name that release to see the conflict."
