"""Bring a lock up to date. What it already holds never moves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache as remembered
from typing import TYPE_CHECKING

from harness.errors import ImpossibleError, InputError
from harness.matrix.cells import Cell
from harness.matrix.floating import is_floating
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.locking.lock import Lock
from harness.packages.locking.parts import CORPUS, Part, parts_of
from harness.progress import Progress

if TYPE_CHECKING:
    from harness.packages.locking.resolve import Resolver

_DECIDE_PYTHON = ("stack", "wheel", "sdist")


def needed_parts(cells: Iterable[Cell], requirements: Sequence[str]) -> list[Part]:
    parts = [part for cell in cells for part in parts_of(cell, requirements).values()]
    return list(dict.fromkeys([*parts, CORPUS]))


def complete(
    lock: Lock,
    parts: Sequence[Part],
    cache: Cache,
    progress: Progress,
    origins: Mapping[tuple[str, str], str] | None = None,
    resolver: "Resolver | None" = None,
    held: Mapping[Part, Sequence[File]] | None = None,
) -> None:
    """Add the parts that the lock lacks. With none lacking, the network is not touched.

    `held` has, by a part's key, the files that it keeps to wherever the solver allows it.
    """
    missing = [part for part in parts if not lock.knows(part)]
    if not missing:
        return
    from harness.packages.locking.resolve import MissingValueError, Resolver

    resolver = resolver or Resolver(cache)

    @remembered
    def python(version: str) -> str:
        if not is_floating(version):
            return version
        deciding = [p for p in missing if p.python == version and p.kind in _DECIDE_PYTHON]
        return lock.python(version) or resolver.choose_python(version, deciding)

    with progress.task("Resolving versions", len(missing)) as advance:
        for part in missing:
            stack = part.stack
            try:
                if part.kind == "packages" and stack in lock.impossible:
                    raise ImpossibleError(lock.impossible[stack])
                definite, kept = replace(part, python=python(part.python)), held or {}
                files = resolver.resolve(definite, lock.parts.get(stack, ()), kept.get(part, ()))
                lock.parts[part] = tuple(files)
            except ImpossibleError as error:
                lock.impossible[part] = error.cause
            except MissingValueError as error:
                where = (origins or {}).get((error.key, error.value))
                cause = f"{where}: {error.cause}" if where else error.cause
                raise InputError(cause, error.next_step) from None
            advance(1)
