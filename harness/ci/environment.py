"""Find out what the user's environment holds, from a requirements file or from a venv."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from harness.errors import ImpossibleError, InputError
from harness.matrix.axes import axis_of_package
from harness.matrix.lines import Line
from harness.matrix.pins import FORK, Pins
from harness.packages.indexes.pypi import PyPI
from harness.packages.locking.environments import file_versions
from harness.packages.locking.resolve import Resolver

# The Pythons that a file is tried with. Of two that fit equally well, the earlier is taken.
PYTHONS = ("3.11", "3.12", "3.10", "3.13", "3.9", "3.14", "3.8")
_PARALLEL = 8
_SECONDS = 60


@dataclass(frozen=True)
class Frozen:
    python: str
    # As `pip freeze` prints it.
    text: str


def interpreter_of(source: Path) -> Path | None:
    """Return the Python of an environment's folder, or the path itself if it is a Python."""
    if not source.is_dir():
        is_python = re.fullmatch(r"python[\d.]*", source.name) and os.access(source, os.X_OK)
        return source if is_python else None
    if not (source / "bin/python").exists():
        files = sorted(source.glob("requirements*.txt"))
        raise InputError(
            f"{source} is no virtual environment: it has no working bin/python.",
            f"Did you mean --from {files[0]}?" if files else "Name one, or a requirements file.",
        )
    return source / "bin/python"


def freeze(interpreter: Path) -> Frozen:
    """List what an interpreter has installed. It need not have pip."""
    python = str(interpreter.absolute())
    version = _output(
        [python, "-I", "-S", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    )
    options = ["--python", python, "--no-config", "--color=never"]
    listed = json.loads(_output([find_uv_bin(), "pip", "list", "--format=json", *options]))
    releases = {Line.of(each["name"]).name: each["version"] for each in listed}
    is_conda = (interpreter.parent.parent / "conda-meta").is_dir()
    lines = []
    for line in _output([find_uv_bin(), "pip", "freeze", *options]).splitlines():
        name, from_folder, _ = line.partition(" @ file://")
        # conda's packages claim to come from a folder on the machine that built them.
        if from_folder and (is_conda or axis_of_package(name)):
            lines.append(f"{name}=={releases[name]}")
        else:
            lines.append(re.sub(r"(https?://)[^/\s]+@", r"\1", line))
    return Frozen(version.strip(), "".join(f"{line}\n" for line in lines))


def stated_python(file: Path) -> tuple[str, str] | None:
    """Return the Python that pip-compile's or uv's header or the project names, and who does."""
    header = re.search(
        rb"(?m)^#.*(?:with [Pp]ython |--python(?:-version)?[= ])(3\.\d+)", file.read_bytes()[:2000]
    )
    if header:
        return header[1].decode(), f"the header of {file.name}"
    for folder in (file.parent, Path()):
        path = folder / ".python-version"
        if found := path.is_file() and re.search(rb"\b3\.\d+", path.read_bytes()):
            return found[0].decode(), path.name
    return None


def fitting_pythons(pins: Pins, pypi: PyPI) -> list[str]:
    """Return the Pythons for which most of the requirements have a wheel."""
    with ThreadPoolExecutor(_PARALLEL) as pool:
        list(pool.map(pypi.versions, {line.name for line in pins.lines if not line.is_constraint}))

    def lacking(python: str) -> int:
        lines = [line for line in pins.for_python(python) if not line.is_constraint]
        return sum(not _has_wheel(line, python, pypi) for line in lines)

    counts = {python: lacking(python) for python in PYTHONS}
    return [python for python in PYTHONS if counts[python] == min(counts.values())]


def solve_for_first(
    resolver: Resolver, pins: Pins, pythons: Sequence[str]
) -> tuple[str, tuple[dict[str, str], list[str]]]:
    """Solve for the first Python that fits. Only solving shows a dependency that has no wheel."""
    errors = []
    for python in pythons:
        try:
            return python, file_versions(resolver, pins, python)
        except ImpossibleError as error:
            errors.append(error)
    raise errors[0]


def _has_wheel(line: Line, python: str, pypi: PyPI) -> bool:
    if line.version:
        line = line.at(line.version.partition("+")[0])
    if line.name == FORK:
        # The fork has no wheels, but Pillow's show which Pythons a release was made for.
        line = Line.of(re.sub(r"\.post\d+|-simd", "", line.bare))
    releases = list(line.requirement.specifier.filter(pypi.versions(line.name, yanked=True)))
    return any(pypi.find(line.name, each, python, "wheel") for each in reversed(releases))


def _output(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if not done.returncode:
            return done.stdout
        cause = done.stderr.strip()[-300:]
    raise InputError(
        f"Cannot list the environment's packages: {cause}",
        "Run `pip freeze > requirements.txt` in it, and give that file to --from.",
    )
