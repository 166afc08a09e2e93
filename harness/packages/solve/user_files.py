"""Solve the user's requirements as one set, with their torch and their Pillow."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from harness.environment.files.lines import Line
from harness.environment.floating import LATEST
from harness.environment.model import Environment
from harness.environment.names import FORK, PILLOW
from harness.environment.versions import release_of, without_build
from harness.errors import ImpossibleError, InputError, NoSuchVersionError, RefusedError
from harness.matrix.axes import AXES, NONE, axis_of_package
from harness.packages.files import PYPI, File
from harness.packages.lock.cell_files import for_gpu
from harness.packages.lock.parts import Part
from harness.packages.solve import hashes, sdists
from harness.packages.solve.resolver import Resolver
from harness.packages.solve.solver import Solver
from harness.packages.solve.torch_pairs import undeclared_needs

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
    resolver, notes = resolver_for(pins, resolver), list[str]()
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
    _stop_as_pip(resolver.solver, pins, lacking, python)
    added = {line.name for line in extra}
    elsewhere += [name for name in pins.not_from_an_index(python) if name not in added]
    solver = replace(resolver.solver, excludes=(*resolver.solver.excludes, *elsewhere))
    shared = [f for f in stack if (f.source == PYPI or f.name == "numpy") and f.name not in named]
    preferred = [*(replace(file, source=PYPI) for file in shared), *held]
    solved = _solve(solver, [*lines, *extra], python, preferred, pins, notes)
    _require_no_namesake(solver, pins, lacking, solved, python)
    notes += _left_out(pins, lacking, solved)
    if "torch" not in terms.supplies and "pytorch" in below:
        notes += _against_torch(resolver.solver, solved, below["pytorch"], python)
    wanted = [name for name in solved if below.get(name) != solved[name] or name in named]
    with ThreadPoolExecutor(_PARALLEL) as pool:
        files = list(pool.map(lambda name: _file(solver, name, solved[name], part.python), wanted))
    return Solution(files, notes)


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


def why_conflict(conflict: InputError) -> str:
    return re.sub(r"^.*?resolving dependencies:?( cause:)? ", "", conflict.cause)


def file_versions(
    resolver: Resolver, pins: Environment, python: str
) -> tuple[dict[str, str], list[str]]:
    """Return the release of all that the requirements install, and what cannot be honoured."""
    resolver, notes = resolver_for(pins, resolver), list[str]()
    lines, lacking = available_lines(resolver.solver, pins.for_python(python), python, pins, notes)
    plain = [line for line in lines if line.name != FORK]
    forks = [line for line in lines if line.name == FORK and not line.is_constraint]
    excludes = pins.not_from_an_index(python)
    if forks:
        excludes.append(PILLOW)
    solver = replace(resolver.solver, excludes=tuple(excludes))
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


def resolver_for(pins: Environment, resolver: Resolver) -> Resolver:
    """Return a resolver with the options of this file, and of no other."""
    own = copy.copy(resolver)
    own.pypi = resolver.pypi.with_file(pins.indexes)
    own.solver = replace(resolver.solver, pypi=own.pypi)
    return own


def require_installable(resolver: Resolver, pins: Environment, python: str) -> None:
    """Raise where the file's indexes or its hashes would stop pip."""
    solver = resolver_for(pins, resolver).solver
    lacking = available_lines(solver, pins.for_python(python), python, pins, [])[1]
    _stop_as_pip(solver, pins, lacking, python)


def _stop_as_pip(solver: Solver, pins: Environment, lacking: Iterable[Line], python: str) -> None:
    """Only a file that names no index and has no hashes may lose a line, as a freeze must."""
    source = solver.pypi.pages.source
    is_hashed = source.require_hashes or hashes.is_checked(pins.indexes, python)
    is_strict = is_hashed or pins.indexes.has_sources or source.no_index
    for line in lacking:
        try:
            _check(solver, line, python)
        except ImpossibleError:
            continue  # It is for another system.
        except (NoSuchVersionError, RefusedError) as error:
            if is_strict or isinstance(error, RefusedError):
                raise RefusedError(line.where + error.cause, error.next_step) from None
    if is_hashed:
        _require_hashes(Solver(solver.pypi, solver.cache), pins, python)


def _require_hashes(solver: Solver, pins: Environment, python: str) -> None:
    """Judge the file as it was written, without what the cell adds or replaces."""
    own = pins.indexes
    lines = list(hashes.own_lines(own, python))
    hashes.require(pins.name, own, [line.name for line in lines if not line.is_constraint], python)
    excludes = [PILLOW] if any(line.name == FORK for line in lines) else []
    if own.has_torch:
        # PyPI's torch needs other packages than the build that the file was written for.
        excludes.append("torch")
    # A line that does not fit this Python may be one that an axis replaces.
    with suppress(ImpossibleError):
        lines = available_lines(solver, lines, python, pins, [])[0]
        lists = {
            "in": [line.bare for line in lines if not line.is_constraint and line.name != FORK],
            "overrides": [line.bare for line in lines if line.version],
            "excludes": excludes,
        }
        hashes.require(pins.name, own, solver.versions(lists, (), python), python)


def available_lines(
    solver: Solver, lines: Sequence[Line], python: str, pins: Environment, notes: list[str]
) -> tuple[list[Line], dict[Line, str]]:
    """Return the lines that the indexes can supply, and the reason for each of the others."""
    asked = {line.name for line in lines if not line.is_constraint}
    with ThreadPoolExecutor(_PARALLEL) as pool:
        list(pool.map(solver.pypi.versions, asked))
    kept, lacking = [line for line in lines if line.name not in asked], {}
    for given in (line for line in lines if line.name in asked):
        line, release = given, release_of(given.version or "")
        is_listed = given.version in solver.pypi.versions(given.name, yanked=True)
        failure = solver.pypi.failure(given.name)
        if not is_listed and not failure and _has_public_twin(given, pins):
            line = given.at(release)
        try:
            _check(solver, line, python)
            kept.append(line)
            if line != given:
                notes.append(
                    f"{pins.name}: no index has `{given.bare}`, so the cell has {release}."
                )
        except (NoSuchVersionError, ImpossibleError, RefusedError) as error:
            if failure:
                raise failure from None  # The place that is down may have the file.
            if line.name in pins.changed:
                raise ImpossibleError(error.cause.rstrip(".")) from None
            # Every cell has these, so another release would take the place of the pinned one.
            if line.name == "numpy" or axis_of_package(line.name):
                if isinstance(error, ImpossibleError):
                    raise ImpossibleError(f"{pins.name}: {error.cause}") from None
                kind = RefusedError if isinstance(error, RefusedError) else InputError
                raise kind(line.where + error.cause, error.next_step) from None
            lacking[given] = f"{error.cause.rstrip('.')}. {error.next_step}".strip()
    return kept, lacking


def _has_public_twin(line: Line, pins: Environment) -> bool:
    """Tell whether the release may replace a build. It may for 2.6.0+cu124, not for 1.0+ours."""
    version = line.version or ""
    if "+" not in version or (line.sha256 and not pins.indexes.has_torch):
        return False
    return (
        without_build(version) != version
        or line.name == "numpy"
        or bool(axis_of_package(line.name))
    )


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
        for release in releases[:1]:
            solver.pypi.check_permitted(line.name, release, python, "wheel")
            solver.pypi.check_permitted(line.name, release, python, "sdist")
        others = ", ".join(filter(fits, _PYTHONS))
        advice = f"; give the cell one of {others} as its `python`" * bool(others)
        raise ImpossibleError(f"{line.bare} has no Linux wheel for Python {python}{advice}")


def _require_no_namesake(
    solver: Solver,
    pins: Environment,
    lacking: Iterable[Line],
    solved: Mapping[str, str],
    python: str,
) -> None:
    """A release that is left out may be a private one, so no other may take its place."""
    is_strict = pins.indexes.has_sources or hashes.is_checked(pins.indexes, python)
    for line in (line for line in lacking if line.name in solved):
        releases = solver.pypi.versions(line.name, yanked=True)
        if is_strict or not any(line.requirement.specifier.filter(releases, prereleases=True)):
            raise RefusedError(
                f"{line.where}no index has a file of `{line.bare}` for this cell. Another package "
                f"needs it, and would get {solved[line.name]}, which may be a stranger's.",
                "Add the index that has your release, or pin one that exists.",
            )


def _left_out(
    pins: Environment, lacking: Mapping[Line, str], solved: Mapping[str, str]
) -> Iterator[str]:
    for line, reason in lacking.items():
        instead = f" The cell has {solved[line.name]}." if line.name in solved else ""
        yield f"{pins.name}: `{line.bare}` is left out: {reason}{instead}"


def _solve(
    solver: Solver,
    lines: Sequence[Line],
    python: str,
    preferred: Sequence[File],
    pins: Environment,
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


def _module(name: str) -> str:
    return "cv2" if re.fullmatch(_OPENCV, name) else name
