"""Choose the versions that a new set of packages takes over from those already in a lock."""

from harness.matrix.axes import axis_of_package
from harness.packages.files import File
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import Part, PartKind


def held_for(lock: Lock, part: Part) -> list[File]:
    """Return the files to keep: those of the last similar part, and of the same axis values."""
    similar = _siblings(lock, part)
    if not similar:
        return []
    # What an axis chose in one cell says nothing about another value of that axis.
    varied = {*dict(part.terms.axes), *dict(similar[-1].terms.axes)}
    plain = [
        file
        for file in lock.parts[similar[-1]]
        if file.name not in varied and (part.terms.file or not axis_of_package(file.name))
    ]
    return plain + held_by_axes(lock, part)


def held_by_axes(lock: Lock, part: Part) -> list[File]:
    """Return the release that each of the part's axis values has elsewhere on the same stack."""
    found = {
        file.name: file
        for other in _siblings(lock, part)
        for name, _ in set(part.terms.axes) & set(other.terms.axes)
        for file in lock.parts[other]
        if file.name == name
    }
    return list(found.values())


def _siblings(lock: Lock, part: Part) -> list[Part]:
    """List the locked sets of packages of the same stack, file and date, the nearest last."""
    same = (
        other
        for other in lock.parts
        if other.kind is PartKind.PACKAGES
        and other.stack == part.stack
        and (other.terms.file, other.terms.as_of) == (part.terms.file, part.terms.as_of)
    )
    return sorted(
        same, key=lambda other: (other.terms.axes == part.terms.axes, other.terms == part.terms)
    )
