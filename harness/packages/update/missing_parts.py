"""Add the missing parts to a lock. The parts that it already has never change."""

from collections.abc import Mapping, Sequence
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
from harness.packages.update import needs
from harness.packages.update import preferences as holding
from harness.progress import Progress

if TYPE_CHECKING:
    from harness.packages.solve.resolver import Resolver

_DECIDE_PYTHON = (PartKind.STACK, PartKind.WHEEL, PartKind.SDIST)


def complete(
    lock: Lock,
    parts: Sequence[Part],
    cache: Cache,
    progress: Progress,
    origins: Origins | None = None,
    resolver: "Resolver | None" = None,
    held: Mapping[Part, Sequence[File]] | None = None,
    pre: bool = False,
) -> None:
    """Resolve the missing parts. Each keeps its `held` files where the solver allows it."""
    for part in parts:
        if part in lock.parts and part.terms.pins and _is_ruled_out(part, part.terms.pins, lock):
            del lock.parts[part]
            lock.notes.pop(part, None)
    if not (missing := [part for part in parts if not lock.knows(part)]):
        return needs.complete(lock, parts, missing, cache, progress)
    from harness.packages.solve import cell_packages as solving
    from harness.packages.solve import optional  # Slow to import.
    from harness.packages.solve.resolver import Resolver  # Slow to import.
    from harness.packages.solve.user_files import resolver_for

    resolver, held = resolver or Resolver(cache, pre, origins), held or {}
    pythons: dict[str, str] = {}
    with progress.task("Resolving versions", len(missing)) as advance:
        for part in missing:
            try:
                if part.kind is PartKind.PACKAGES and part.stack in lock.impossible:
                    raise ImpossibleError(lock.impossible[part.stack])
                if is_floating(python := part.python) and python not in pythons:
                    alike = [p for p in missing if p.python == python and p.kind in _DECIDE_PYTHON]
                    pythons[python] = lock.python(python) or resolver.choose_python(python, alike)
                exact = replace(part, python=pythons.get(python, python))
                stack = lock.parts.get(part.stack, ())
                required, kept = optional.required_only(exact), held.get(part, resolver.preferred)
                own = resolver_for(pins, resolver) if (pins := part.terms.pins) else resolver
                if str(part.terms):
                    kept = held[part] if part in held else _kept(lock, part, resolver)
                    files, notes = solving.solve(resolver, required, stack, kept)
                    lock.notes |= {part: tuple(notes)} if notes else {}
                else:
                    files = own.resolve(required, stack, held.get(part, ()))
                extras = optional.fitting_files(own.solver, exact, [*stack, *files], kept)
                lock.parts[part] = (*files, *extras)
            except ImpossibleError as error:
                lock.impossible[part] = error.cause
            advance(1)
    needs.complete(lock, parts, missing, cache, progress)


def _is_ruled_out(part: Part, pins: Environment, lock: Lock) -> bool:
    """Tell whether the file no longer allows what was locked. A key holds no hash or address."""
    files, python = lock.parts[part], lock.version(part.stack, "python") or part.python
    if any(file.name in pins.indexes.elsewhere for file in files):
        return True
    return not hashes.allow(pins.indexes, files, python)


def _kept(lock: Lock, part: Part, resolver: "Resolver") -> list[File]:
    """Return the files that a search keeps. Its first cell does not decide what `latest` is."""
    varied = dict(part.terms.axes)
    preferred = [file for file in resolver.preferred if file.name not in varied]
    return [*preferred, *holding.held_by_axes(lock, part)]
