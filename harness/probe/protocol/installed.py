"""What the probe finds out about installed files and about an exported wheel."""

from __future__ import annotations

from typing import TypedDict

from .messages import Distribution, Proof, Request


class SharedFolder(TypedDict):
    path: str
    # The first is the one that matches the files on disk best.
    owners: list[Distribution]


class Extension(TypedDict):
    path: str
    owner: Distribution | None


class Installation(TypedDict):
    has_pip: bool
    # For each top-level package, the first distribution on the path that installs it.
    owners: dict[str, Distribution]
    # The size of /dev/shm and its free space, in bytes.
    shared_memory: tuple[int, int] | None
    shared_folders: list[SharedFolder]
    for_numpy_1: list[Extension]


# The argument says whether to look for extensions that were built for NumPy 1.
INSTALLATION: Request[bool, Installation] = Request("installation")


class WheelReading(TypedDict):
    proof: Proof
    # The formats that Pillow has a reader for.
    formats: list[str]
    # For each sample that can be read, a hash of its pixels, as they are and resized.
    pixels: dict[str, str]
