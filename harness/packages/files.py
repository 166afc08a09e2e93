"""Describe a locked file, order versions, and pick the best wheel."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from harness.errors import NoSuchVersionError

PYPI = "pypi"


@dataclass(frozen=True)
class File:
    """A locked file. It has no index URL, so that a lock works with any mirror."""

    # "pypi"; "CHANNEL/SUBDIR" for conda; "folder"; "git+URL@COMMIT".
    source: str
    name: str
    version: str
    filename: str
    sha256: str
    size: int


def version_key(version: str) -> tuple[Version, str]:
    """Return a sort key. It also orders IJG's versions, where 9b follows 9 and is not a beta."""
    if letter := re.fullmatch(r"(\d+)([a-z])", version):
        return Version(letter[1]), letter[2]
    try:
        return Version(version), ""
    except InvalidVersion:
        return Version("0"), version


def find_version(name: str, wanted: str, versions: Iterable[str], index: str) -> str:
    """Return the index's own spelling of a version, or raise an error that names the nearest."""
    ordered = sorted(set(versions), key=version_key)
    key = version_key(wanted)
    for version in ordered:
        if version_key(version) == key:
            return version
    below = [version for version in ordered if version_key(version) < key]
    nearest = below[-2:] + ordered[len(below) :][:2]
    raise NoSuchVersionError(
        f"{name} {wanted} does not exist on {index}.",
        f"The nearest versions are {', '.join(nearest)}." if nearest else "Check the name.",
    )


def best_wheel(filenames: Iterable[str], supported: Sequence[Tag]) -> str | None:
    rank = {tag: -place for place, tag in enumerate(supported)}
    fitting = []
    for filename in filenames:
        try:
            _, _, build, offered = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        if places := [rank[tag] for tag in offered if tag in rank]:
            fitting.append((max(places), build, filename))
    return max(fitting)[2] if fitting else None
