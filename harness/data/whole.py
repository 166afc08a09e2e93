"""Find the folders that hold all of the user's data, for a loader that reads it by itself."""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.data.patterns import pieces
from harness.data.sources import expand
from harness.data.streams import is_stream
from harness.errors import InputError
from harness.suites import Data


class Location(NamedTuple):
    folder: Path
    # A file's name or a pattern, in the folder. Empty for the folder itself.
    rest: str

    def under(self, folder: str) -> str:
        """Return the path as a cell writes it, which has the folder at this place."""
        return f"{folder}/{self.rest}" if self.rest else folder


def locate(data: Data) -> list[Location]:
    """Return a location for each path. Raise if one names nothing."""
    found = []
    for text in data.paths:
        if any(map(is_stream, pieces(text))) and not os.path.lexists(data.base / text):
            raise InputError(
                "A loader's data must be files, because a cell has no network.",
                "Download a few shards or mount their bucket, and name the files.",
            )
        expand([text], data.base)
        parts = [text] if os.path.lexists(data.base / text) else text.split("::")
        found += [_locate(data.base / os.path.expanduser(piece)) for piece in parts]
    return found


def _locate(path: Path) -> Location:
    if path.is_dir():
        return Location(path.resolve(), "")
    if path.exists():
        return Location(path.resolve().parent, path.resolve().name)
    parts = path.absolute().parts
    plain = list(itertools.takewhile(lambda part: not re.search(r"[{*?[]", part), parts[:-1]))
    return Location(Path(*plain).resolve(), "/".join(parts[len(plain) :]))
