"""Write a first matrix whose baseline is the user's environment."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.ci import environment
from harness.ci.starter import refuse_existing, write_starter
from harness.errors import Error, InputError
from harness.matrix.axes import AXES, FROM_PYPI, LATEST, NONE, split
from harness.matrix.floating import is_floating
from harness.matrix.pins import FORK, PILLOW, Pins, read_requirements
from harness.packages.cache import Cache
from harness.packages.files import is_prerelease, version_key
from harness.packages.indexes.pypi import PyPI
from harness.packages.locking.environments import resolver_for
from harness.packages.locking.resolve import Resolver
from harness.platforms import cell_platform

_MATRIX = """\
# Your environment, and the alternatives that are worth measuring against it.
# `imgmatrix list` shows the cells, and `imgmatrix run` compares them.
include:
{cells}

# The cell that the others are compared with: the file as it is.
baseline: {{requirements: {file}}}

# Your own images: a folder, tar shards such as "train-{{000..019}}.tar", or a list of these.
# Left empty, the suites read five built-in photographs.
data: null

# The built-in workloads. There are also {other_suites}.
suites: [{suites}]

# Your own Python files. A top-level run() is timed, and what it returns is compared.
# An inner list holds ways to make the same thing, such as  [[by_pil.py, by_cv2.py]]
scripts: []

# The folders that your scripts import your own packages from, such as  [src]
python_path: [{python_path}]
"""


class Started(NamedTuple):
    # True for each file that was written, and False for one that was kept.
    files: dict[Path, bool]
    notes: list[str]


def write_own_starter(matrix: Path, source: Path) -> Started:
    """Start from a requirements file, or from an environment, which is frozen into one."""
    refuse_existing(matrix)
    if not source.exists():
        raise InputError(f"There is nothing at {source}.", "Name a requirements file or a venv.")
    frozen, file, notes = {}, source, []
    if interpreter := environment.interpreter_of(source):
        found, file = environment.freeze(interpreter), matrix.with_suffix(".requirements.txt")
        if file.exists():
            raise InputError(f"{file} already exists.", f"Remove it, or use --from {file}.")
        frozen[file], stated = found.text, (found.python, str(source))
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, file.name).write_text(found.text, "utf-8")
            pins = read_requirements(Path(folder, file.name))
        notes += [note.replace(folder + os.sep, "") for note in pins.left_out]
    else:
        pins = read_requirements(file)
        notes += pins.left_out
        stated = environment.stated_python(file) or ("", "")
    python, index = stated[0] and AXES["python"].parse(stated[0]), None
    try:
        index = resolver_for(pins, Resolver(Cache.default()))[0].pypi
        index.versions(PILLOW)
        python = python or environment.fitting_python(pins, index)
    except Error as error:
        index = None
        notes.append(f"The index was not asked which releases fit: {error.cause}")
    origin = stated[1] or ("the wheels of your requirements" if python else "the default")
    python = python or environment.PYTHONS[0]
    notes.append(f"The cells have Python {python}, from {origin}. Change it if yours differs.")
    name = _quoted(os.path.relpath(file, matrix.parent))
    has_torch = pins.values(python)["torch"] != NONE
    suites = ["transforms", *["multiscale"] * has_torch]
    text = _MATRIX.format(
        cells="\n".join(
            f"  # {why}\n  - {{requirements: {name}, python: {python}{change}}}"
            for why, change in _cells(pins, python, index)
        ),
        file=name,
        suites=", ".join(suites),
        other_suites="shards and recipes" if has_torch else "shards, and more for torch",
        python_path=", ".join(map(_quoted, _own_folders(pins, matrix.parent))),
    )
    return Started(write_starter(matrix, text, frozen), notes)


def _cells(pins: Pins, python: str, index: PyPI | None) -> Iterator[tuple[str, str]]:
    """Yield the reason for each cell, and what it changes."""
    values = pins.values(python)
    pillow, version = split(values["pillow"])
    torch = values["torch"].removesuffix(FROM_PYPI)

    def is_behind(name: str, held: str) -> bool:
        if is_floating(held) or not index:
            return held != LATEST and not re.fullmatch(r"(>=?|!=)[^<~]*", held)
        newer = (v for v in index.versions(name) if version_key(v) > version_key(held))
        usable = (v for v in newer if not is_prerelease(name, v))
        return any(
            index.find(name, v, python, "sdist" if name == FORK else "wheel") for v in usable
        )

    yield "Yours, with every pin.", ""
    if pillow == FORK or is_behind(PILLOW, version):
        yield "The same with the newest Pillow.", f", pillow: {PILLOW}=={LATEST}"
    if cell_platform().simd_levels and (pillow != FORK or is_behind(FORK, version)):
        why = "With the newest Pillow-SIMD, compiled against libjpeg-turbo."
        yield why, f", pillow: {FORK}=={LATEST}"
    if torch != NONE and is_behind("torch", torch):
        yield "With the newest torch and torchvision.", f", torch: {LATEST}{FROM_PYPI}"


def _own_folders(pins: Pins, base: Path) -> list[str]:
    """List where the packages of the file's `-e` lines are imported from."""
    found = (path / "src" if (path / "src").is_dir() else path for path in pins.projects)
    return list(dict.fromkeys(os.path.relpath(path, base) for path in found))


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z.][\w./-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)
