"""Add the missing parts to a lock. The parts that it already has never change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.environment.floating import is_floating
from harness.environment.model import Environment
from harness.errors import ImpossibleError
from harness.matrix.model import Origins
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import Part, PartKind
from harness.packages.solve import hashes
from harness.packages.update.needs import NeedFinder
from harness.packages.update.preferences import Preferences
from harness.progress import Progress

if TYPE_CHECKING:
    from harness.packages.solve.resolver import Resolver

_DECIDE_PYTHON = (PartKind.STACK, PartKind.WHEEL, PartKind.SDIST)


def complete(
    lock: Lock,
    parts: Sequence[Part],
    cache: Cache,
    progress: Progress,
    preferences: Preferences | None = None,
    resolver: "Resolver | None" = None,
    origins: Origins | None = None,
    pre: bool = False,
) -> None:
    """Resolve the missing parts. `origins` and `pre` are for the resolver, if none is given."""
    preferences = preferences or Preferences.of(lock, {})
    for part in parts:
        file = part.options.environment
        if part in lock.parts and file and _is_ruled_out(part, file, lock):
            del lock.parts[part]
            lock.notes.pop(part, None)
    if missing := [part for part in parts if not lock.knows(part)]:
        from harness.packages.solve.resolver import Resolver  # Slow to import.

        _add(lock, missing, resolver or Resolver(cache, pre, origins), preferences, progress)
    NeedFinder(lock, cache, progress, preferences).complete(parts, missing)


def _add(
    lock: Lock,
    missing: Sequence[Part],
    resolver: "Resolver",
    preferences: Preferences,
    progress: Progress,
) -> None:
    pythons: dict[str, str] = {}
    # Packages come last, because they are solved for their stack.
    ordered = sorted(missing, key=lambda part: part.kind is PartKind.PACKAGES)
    with progress.task("Resolving versions", len(missing)) as advance:
        for part in ordered:
            try:
                if part.kind is PartKind.PACKAGES and part.stack in lock.impossible:
                    raise ImpossibleError(lock.impossible[part.stack])
                if is_floating(python := part.python) and python not in pythons:
                    alike = [p for p in missing if p.python == python and p.kind in _DECIDE_PYTHON]
                    held = lock.python(python)
                    pythons[python] = held or resolver.floating_python(python, alike)
                exact = replace(part, python=pythons.get(python, python))
                stack, preferred = lock.parts.get(part.stack, ()), preferences.by_part.get(part, ())
                files, notes = _resolve(resolver, exact, stack, preferred)
                lock.parts[part] = tuple(files)
                if notes:
                    lock.notes[part] = tuple(notes)
            except ImpossibleError as error:
                lock.impossible[part] = error.cause
            advance(1)


def _resolve(
    resolver: "Resolver", part: Part, stack: Sequence[File], preferred: Sequence[File]
) -> tuple[list[File], list[str]]:
    from harness.packages.solve.cell_packages import solve_packages  # Slow to import.

    if part.kind is PartKind.PACKAGES:
        return solve_packages(resolver, part, stack, preferred)
    if part.options.environment:
        resolver = resolver.with_indexes(part.options.environment.indexes)
    return resolver.resolve(part, preferred), []


def _is_ruled_out(part: Part, environment: Environment, lock: Lock) -> bool:
    """Tell whether the file no longer allows what was locked. A key holds no hash or address."""
    files, python = lock.parts[part], lock.version(part.stack, "python") or part.python
    if any(file.name in environment.indexes.elsewhere for file in files):
        return True
    return not hashes.allow(environment.indexes, files, python)
