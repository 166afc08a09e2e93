"""Move a lock's floating versions, and keep them where they are when the matrix is edited."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from harness.matrix import floating
from harness.matrix.axes import FROM_PYPI, split
from harness.matrix.sources import GIT
from harness.packages.cache import Cache
from harness.packages.files import File, version_key
from harness.packages.locking import completing
from harness.packages.locking.lock import Lock
from harness.packages.locking.parts import Part
from harness.progress import Progress

if TYPE_CHECKING:
    from harness.packages.locking.resolve import Resolver


def inherit(stored: Lock, parts: Sequence[Part], before_upgrade: bool = False) -> Lock:
    """What the stored lock has for these parts, also under values that the matrix has dropped.

    A new range keeps such a release if it fits. Before an upgrade, any floating version keeps one
    that it could follow, so that loosening a pin is measured like any other move.
    """
    lock = stored.only(parts)
    dropped = [part for part in stored.parts if part not in lock.parts]
    for part in parts:
        name, version = _subject(part)
        if lock.knows(part) or not floating.is_floating(version):
            continue
        releases = {
            old: release
            for old in dropped
            if (old.kind, old.python, _subject(old)[0]) == (part.kind, part.python, name)
            and _origin(old) == _origin(part)
            and (release := stored.version(old, name))
        }
        fitting = [old for old, r in releases.items() if floating.allows(version, r)]
        if before_upgrade:
            fitting = [old for old, r in releases.items() if floating.could_follow(version, r)]
        if fitting and (before_upgrade or floating.is_range(version)):
            newest = max(fitting, key=lambda old: version_key(releases[old]))
            lock.parts[part] = stored.parts[newest]
    return lock


def packages_held(stored: Lock, parts: Sequence[Part]) -> dict[Part, Sequence[File]]:
    """A change to `packages` leaves the others at their versions."""
    known = {replace(part, requirements=()): f for part, f in stored.parts.items()}
    return {
        part: known.get(replace(part, requirements=()), ())
        for part in parts
        if part.kind == "packages"
    }


def upgrade(
    former: Lock,
    parts: Sequence[Part],
    resolver: "Resolver",
    cache: Cache,
    progress: Progress,
    origins: Mapping[tuple[str, str], str],
) -> Lock:
    """The former lock, with these parts moved to the newest releases that fit.

    Whatever lies under those releases stays unless it must move, or each night's new build of
    some library would move every cell.
    """
    floats = {part: part for part in parts if _floats(part)}
    lock = former.only(part for part in _keys(former) if part not in floats)
    held = {
        key: [file for file in former.parts.get(key, ()) if file.name not in _named(part)]
        for key, part in floats.items()
    }
    for layer in (False, True):
        chosen = [part for part in floats.values() if (part.kind == "packages") == layer]
        completing.complete(lock, chosen, cache, progress, origins, resolver, held)
        for part in chosen:
            if part in lock.parts and _is_unmoved(part, former, lock):
                lock.parts[part] = former.parts[part]
    return lock


def _keys(lock: Lock) -> list[Part]:
    return [*lock.parts, *lock.impossible]


def _subject(part: Part) -> tuple[str, str]:
    """The package that a part is there for, as the lock names it, and the version asked for."""
    if part.kind == "stack":
        return "pytorch", part.torch.removesuffix(FROM_PYPI)
    if part.kind in ("wheel", "sdist", "jpeg") and part.requirements:
        name, version = split(part.requirements[0])
        return {"ijg": "jpeg"}.get(name, name), version
    return "", ""


def _origin(part: Part) -> str:
    """Empty for a release from the usual index."""
    version = _subject(part)[1]
    return version[2:] if version.startswith("@") else FROM_PYPI * part.torch.endswith(FROM_PYPI)


def _named(part: Part) -> set[str]:
    if part.kind == "packages":
        return {Requirement(text).name for text in part.requirements}
    return {"pytorch", "torchvision"} if part.kind == "stack" else {_subject(part)[0]}


def _floats(part: Part) -> bool:
    if _subject(part)[1].startswith("@"):
        return _origin(part).startswith(GIT)
    if any(map(floating.is_floating, (part.python, part.torch, _subject(part)[1]))):
        return True
    return part.kind == "packages" and not all(map(_is_pinned, part.requirements))


def _is_pinned(text: str) -> bool:
    return any(c.operator == "==" and "*" not in c.version for c in Requirement(text).specifier)


def _is_unmoved(part: Part, former: Lock, lock: Lock) -> bool:
    if part not in former.parts or former.python(part.python) != lock.python(part.python):
        return False
    if part.kind == "packages" and former.parts.get(part.stack) != lock.parts[part.stack]:
        return False
    if _origin(part).startswith(GIT):
        return former.parts[part][0].sha256 == lock.parts[part][0].sha256
    return all(former.version(part, name) == lock.version(part, name) for name in _named(part))
