"""Choose the cells that a loader is tuned in: the matrix's, a requirements file's, or ours."""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.environment.model import Environment
from harness.environment.readers import read_requirements
from harness.matrix.cells import PINNED_MALLOC, Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.packages.cache import Cache
from harness.packages.solve.pythons import python_for
from harness.packages.solve.resolver import Resolver
from harness.shipped import shipped
from harness.suites import fingerprints
from harness.suites.recipes import RECIPES_SUITE

# What the default cell gets for each module that the loader imports. No other name is guessed,
# since a module's name on PyPI may belong to a stranger.
KNOWN_PACKAGES = {
    **{name: name for name in ("albumentations", "timm", "webdataset", "kornia", "einops")},
    **{name: name for name in ("h5py", "lmdb", "pandas", "pyarrow", "scipy", "tqdm")},
    **{name: name for name in ("imageio", "pycocotools", "simplejpeg", "tifffile")},
    "cv2": "opencv-python-headless",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


@dataclass(frozen=True)
class TuningCells:
    matrix: Matrix
    # Whether the lock is the user's own, and so is saved.
    keeps_lock: bool
    # For the user: where the cells came from, and how to get another package into them.
    note: str | None
    how_to_add: str


def choose_environment(matrix: Matrix | None, requirements: Path | None, file: Path) -> TuningCells:
    if requirements:
        return _of_requirements(matrix, requirements)
    if matrix:
        how_to_add = f"Add its package to `packages` in {matrix.path}, or for torch to `axes`."
        return TuningCells(matrix, True, None, how_to_add)
    ours = load(shipped("matrix.yaml"))
    packages = sorted({KNOWN_PACKAGES[name] for name in _imports(file) if name in KNOWN_PACKAGES})
    cell = _unpinned(ours.baseline)
    ours = replace(ours, cells=(cell,), named_baseline=cell, impossible={})
    return TuningCells(
        replace(ours, packages=tuple(packages), suites={**ours.suites, RECIPES_SUITE: {}}),
        False,
        "This ran with imgmatrix's own choice of versions. For yours, give --requirements FILE.",
        "Write your packages with `pip freeze > requirements.txt`, and add: "
        "--requirements requirements.txt",
    )


def _of_requirements(matrix: Matrix | None, path: Path) -> TuningCells:
    environment, how_to_add = read_requirements(path), f"Add its package to {path}."
    # A cell of the matrix that is the file as it is also knows the user's Python.
    known = matrix.cells if matrix else ()
    cell = next((cell for cell in known if _is_the_file_as_it_is(cell, environment)), None)
    if cell is None:
        python = python_for(Resolver(Cache.default()), [environment]).python
        cell = Cell.of_environment(environment, {"python": python})
    if matrix is None:
        return TuningCells(Matrix(Path("matrix.yaml"), (_unpinned(cell),)), False, None, how_to_add)
    cells = tuple(dict.fromkeys((cell, *matrix.cells)))
    return TuningCells(replace(matrix, cells=cells, named_baseline=cell), False, None, how_to_add)


def _is_the_file_as_it_is(cell: Cell, file: Environment) -> bool:
    own = cell.user_environment
    return own is not None and own.lines == file.lines and cell.own.keys() == {"python"}


def _unpinned(cell: Cell) -> Cell:
    """Leave malloc as the user has it. Pinned, the loader would seem faster than it is."""
    return replace(cell, variables=dict.fromkeys(PINNED_MALLOC))


def _imports(file: Path) -> Iterator[str]:
    """Yield the top-level name of each module that the file and its neighbours import."""
    sources = fingerprints.source_files(file)
    own = {part.removesuffix(".py") for source in sources for part in source.parts[-2:]}
    own.discard(file.resolve().parent.name)
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(source.read_bytes())):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                if isinstance(node, ast.ImportFrom) and not node.level:
                    names.append(node.module or "")
                yield from {name.partition(".")[0] for name in names} - own
