"""Solve the user's requirements as one set, with their torch and their Pillow."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from harness.errors import Error, ImpossibleError, InputError, NoSuchVersionError
from harness.matrix.axes import AXES, NONE, axis_of_package
from harness.matrix.floating import LATEST
from harness.matrix.lines import Indexes, Line
from harness.matrix.pins import FORK, PILLOW, Pins
from harness.packages.files import PYPI, File
from harness.packages.indexes.pypi import PyPI
from harness.packages.locking import sdists
from harness.packages.locking.pairing import undeclared_needs
from harness.packages.locking.parts import Part
from harness.packages.locking.recipe import for_gpu
from harness.packages.locking.requirements import Solver
from harness.packages.locking.resolve import Resolver

_PARALLEL = 8
# The axes that a file can supply itself.
_SUPPLIED = ("pillow", "torch")
_PYTHONS = tuple(f"3.{minor}" for minor in range(8, 16))
# All of these install the module cv2.
_OPENCV = r"opencv-(contrib-)?python(-headless)?"


class Solution(NamedTuple):
    files: list[File]
    # A sentence for each thing that was asked for and could not be honoured.
    notes: list[str]


def solve(resolver: Resolver, part: Part, stack: Sequence[File], held: Sequence[File]) -> Solution:
    """Solve the file with what the matrix adds. An axis wins over it, and it wins over the rest."""
    terms, pins = part.terms, part.terms.pins
    assert pins
    resolver, notes = resolver_for(pins, resolver)
    below = {str(canonicalize_name(file.name)): file.version for file in stack}
    python, varied = below["python"], dict(terms.axes)
    elsewhere = [FORK, *(n for a in _SUPPLIED if a not in terms.supplies for n in AXES[a].packages)]
    lines = [line for line in pins.for_python(python) if line.name not in elsewhere]
    # An axis replaces the release of a line, and keeps its extras.
    lines = [
        line.at(LATEST) if line.name in varied else line
        for line in lines
        if line.name not in varied or (line.requirement.extras and varied[line.name] != NONE)
    ]
    if "torch" not in terms.supplies:
        lines = _beside_other_torch(lines, below, notes)
    named = {_module(line.name) for line in lines if not line.is_constraint} | {*varied}
    extra = [line for line in map(Line.of, part.requirements) if line.applies(python)]
    extra = [line for line in extra if line.name in varied or _module(line.name) not in named]
    resolver.check_exist([line.text for line in extra])
    extra += [Line(PILLOW, PILLOW)] * (PILLOW in terms.supplies)
    if "pytorch" in below and "numpy" not in named:
        # torch is built against the stack's NumPy, so only the user may replace that.
        extra.append(replace(Line.of(f"numpy=={below['numpy']}"), is_constraint=True))
    lines, lacking = available_lines(resolver.solver, lines, part.python, pins, notes)
    solver = replace(resolver.solver, excludes=(*resolver.solver.excludes, *elsewhere))
    shared = [f for f in stack if (f.source == PYPI or f.name == "numpy") and f.name not in named]
    preferred = [*(replace(file, source=PYPI) for file in shared), *held]
    solved = _solve(solver, [*lines, *extra], python, preferred, pins, notes)
    notes += _left_out(pins, lacking, solved)
    if "torch" not in terms.supplies and "pytorch" in below:
        notes += _against_torch(resolver.solver, solved, below["pytorch"], python)
    wanted = [name for name in solved if below.get(name) != solved[name] or name in named]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        files = list(pool.map(lambda name: _file(solver, name, solved[name], part.python), wanted))
    return Solution(files, [*notes, *_other_hashes(lines, files)])


def _beside_other_torch(
    lines: list[Line], below: Mapping[str, str], notes: list[str]
) -> list[Line]:
    """Drop the pins that belong to the file's torch, where an axis chooses another."""
    lines = [line for line in lines if not for_gpu(line.name)]
    if "pytorch" not in below:
        return lines
    pinned = (line for line in lines if line.version and line.name != "numpy")
    if lost := [line for line in pinned if below.get(line.name, line.version) != line.version]:
        names = ", ".join(line.name for line in lost)
        notes.append(f"torch {below['pytorch']} brings other releases of these pins: {names}.")
    return [line for line in lines if line not in lost]


def _against_torch(solver: Solver, solved: Mapping[str, str], torch: str, python: str) -> list[str]:
    """Say if a package needs another torch than the axis chose, as torchaudio often does."""
    pins = [f"{name}=={version}" for name, version in solved.items()]
    try:
        # As overrides, the pins cannot conflict with each other, or with what torch needs.
        solver.versions({"in": [*pins, f"torch=={torch}"], "overrides": pins}, (), python)
    except ImpossibleError as conflict:
        return [f"A package may not import with torch {torch}. {why_conflict(conflict)}"]
    return []


def why_conflict(conflict: ImpossibleError) -> str:
    return re.sub(r"^.*?resolving dependencies:?( cause:)? ", "", conflict.cause)


def file_versions(resolver: Resolver, pins: Pins, python: str) -> tuple[dict[str, str], list[str]]:
    """Return the release of all that the requirements install, and what cannot be honoured."""
    resolver, notes = resolver_for(pins, resolver)
    lines, lacking = available_lines(resolver.solver, pins.for_python(python), python, pins, notes)
    plain = [line for line in lines if line.name != FORK]
    forks = [line for line in lines if line.name == FORK and not line.is_constraint]
    solver = replace(resolver.solver, excludes=(PILLOW,) * bool(forks))
    found = _solve(solver, plain, python, (), pins, notes)
    for line in forks:
        found[FORK] = list(line.requirement.specifier.filter(resolver.pypi.versions(FORK)))[-1]
    return found, [*pins.left_out, *notes, *_left_out(pins, lacking, found)]


def solve_versions(
    resolver: Resolver,
    lines: Sequence[str],
    python: str,
    preferred: Mapping[str, str] | None = None,
    constraints: Sequence[str] = (),
    as_of: str = "",
) -> dict[str, str]:
    """Solve requirements, and exclude nothing. A conflict is an ImpossibleError."""
    kept = [File(PYPI, name, version, "", "", 0) for name, version in (preferred or {}).items()]
    solver = replace(resolver.solver, as_of=as_of)
    return solver.versions({"in": lines, "constraints": constraints}, kept, python)


def resolver_for(pins: Pins, resolver: Resolver) -> tuple[Resolver, list[str]]:
    """Return a resolver with the file's index options, and a note for each index that fails."""
    if pins.indexes == Indexes():
        return resolver, []
    failing = {}
    for url in filter(None, (pins.indexes.url, *pins.indexes.extra_urls)):
        # An extra index is tried beside the main one, because it may answer 403 for what it lacks.
        main = "" if pins.indexes.url in failing else pins.indexes.url
        tried = replace(pins.indexes, url=main, extra_urls=(url,) * (url != main))
        try:
            PyPI(own=tried).versions(PILLOW)
        except Error:
            failing[url] = f"{pins.name}: the index at {urlsplit(url).hostname} does not answer."
    indexes = replace(
        pins.indexes,
        url="" if pins.indexes.url in failing else pins.indexes.url,
        extra_urls=tuple(url for url in pins.indexes.extra_urls if url not in failing),
    )
    own = copy.copy(resolver)
    own.pypi = PyPI(resolver.pypi.pre or indexes.pre, indexes)
    own.solver = replace(resolver.solver, pypi=own.pypi)
    if failing:
        # A lock must not lose a private package because its index was down for a moment.
        asked = sorted({line.name for line in pins.lines if not line.is_constraint})
        if lacking := [name for name in asked if not own.pypi.versions(name, yanked=True)]:
            raise Error(
                f"{next(iter(failing.values()))} No other index has {', '.join(lacking)}.",
                "Check its address and password, or remove it from the file.",
            )
    return own, [f"{text} The other indexes take its place." for text in failing.values()]


def available_lines(
    solver: Solver, lines: Sequence[Line], python: str, pins: Pins, notes: list[str]
) -> tuple[list[Line], dict[Line, str]]:
    """Return the lines that the indexes can supply, and the reason for each of the others."""
    asked = {line.name for line in lines if not line.is_constraint}
    with ThreadPoolExecutor(_PARALLEL) as pool:
        list(pool.map(solver.pypi.versions, asked))
    kept, lacking = [line for line in lines if line.name not in asked], {}
    for given in (line for line in lines if line.name in asked):
        line, (release, _, build) = given, (given.version or "").partition("+")
        if build and given.version not in solver.pypi.versions(given.name, yanked=True):
            line = given.at(release)
        try:
            _check(solver, line, python)
            kept.append(line)
            if line != given:
                notes.append(
                    f"{pins.name}: no index has `{given.bare}`, so the cell has {release}."
                )
        except (NoSuchVersionError, ImpossibleError) as error:
            if line.name in pins.changed:
                raise ImpossibleError(error.cause.rstrip(".")) from None
            # Every cell has these, so another release would take the place of the pinned one.
            if line.name == "numpy" or axis_of_package(line.name):
                if isinstance(error, ImpossibleError):
                    raise ImpossibleError(f"{pins.name}: {error.cause}") from None
                raise InputError(line.where + error.cause, error.next_step) from None
            lacking[given] = f"{error.cause.rstrip('.')}. {error.next_step}".strip()
    return kept, lacking


def _check(solver: Solver, line: Line, python: str) -> None:
    """Raise an error if no file fits the line. It names the Pythons that would fit."""
    solver.check_exists(line.bare)
    if line.name == FORK:
        return
    known = solver.pypi.versions(line.name, yanked=True)
    releases = list(line.requirement.specifier.filter(known, prereleases=True))[::-1]

    def fits(python: str) -> bool:
        if axis_of_package(line.name):
            return any(solver.pypi.find(line.name, each, python, "wheel") for each in releases)
        return any(sdists.usable(solver.pypi, line.name, each, python) for each in releases)

    if not fits(python):
        others = ", ".join(filter(fits, _PYTHONS))
        advice = f"; give the cell one of {others} as its `python`" * bool(others)
        raise ImpossibleError(f"{line.bare} has no Linux wheel for Python {python}{advice}")


def _left_out(pins: Pins, lacking: Mapping[Line, str], solved: Mapping[str, str]) -> Iterator[str]:
    for line, reason in lacking.items():
        instead = f" The cell has {solved[line.name]}." if line.name in solved else ""
        yield f"{pins.name}: `{line.bare}` is left out: {reason}{instead}"


def _solve(
    solver: Solver,
    lines: Sequence[Line],
    python: str,
    preferred: Sequence[File],
    pins: Pins,
    notes: list[str],
) -> dict[str, str]:
    """Solve the lines. Pins that conflict are kept, as in the environment that they came from."""
    lists = {
        "in": [line.bare for line in lines if not line.is_constraint],
        "constraints": [line.bare for line in lines if line.is_constraint],
    }
    solver = replace(solver, options=(*solver.options, *["--no-deps"] * (not pins.solved)))
    try:
        found = solver.versions(lists, preferred, python)
    except ImpossibleError as conflict:
        if pins.changed:
            raise
        lists["overrides"] = [line.bare for line in lines if line.version and not line.of_project]
        try:
            found = solver.versions(lists, preferred, python)
        except ImpossibleError:
            raise conflict from None
        why = why_conflict(conflict)
        notes.append(f"The pins of {pins.name} conflict, and are installed as they are. {why}")
    for need in undeclared_needs(found["torch"]) if pins.solved and "torch" in found else ():
        # The file's own pin of such a package wins.
        with suppress(ImpossibleError):
            more = {**lists, "in": [*lists["in"], need]}
            found, lists = solver.versions(more, preferred, python), more
    return found


def _file(solver: Solver, name: str, version: str, python: str) -> File:
    """Find a release's file. Compiling Pillow or torch takes an axis of its own."""
    if axis_of_package(name):
        return solver.pypi.wheel(name, version, python)
    return solver.file(name, version, python)


def _other_hashes(lines: Sequence[Line], files: Sequence[File]) -> Iterator[str]:
    by_name = {file.name: file for file in files}
    for line in lines:
        if line.sha256 and (file := by_name.get(line.name)) and file.sha256 not in line.sha256:
            yield f"The cell has {file.filename}, whose hash is not among those of `{line.bare}`."


def _module(name: str) -> str:
    return "cv2" if re.fullmatch(_OPENCV, name) else name
