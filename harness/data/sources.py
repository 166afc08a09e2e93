"""Expand the user's patterns into tar shards and folders of images."""

import glob
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from harness.errors import InputError

MAX_SHARDS = 1_000_000
# For each extension, Pillow's names of the formats that such a file may hold.
IMAGE_FORMATS = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), ("JPEG", "MPO")),
    **dict.fromkeys(("ppm", "pgm", "pbm", "pnm"), ("PPM",)),
    **dict.fromkeys(("tif", "tiff"), ("TIFF",)),
    **{name: (name.upper(),) for name in ("png", "webp", "bmp", "gif", "avif")},
    "jp2": ("JPEG2000",),
}
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_RANGE = re.compile(r"\{-?(\d+)\.\.-?(\d+)(?:\.\.-?(\d+))?\}")


def extension(name: str) -> str:
    return name.rpartition(".")[2].lower()


def is_image(name: str) -> bool:
    return "." in name and extension(name) in IMAGE_FORMATS


def is_shard(name: str) -> bool:
    return name.lower().endswith(_TARS) and not os.path.basename(name).startswith(".")


@dataclass
class Listing:
    """Holds the sorted names in one folder. A link counts as its target."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    dangling: list[str] = field(default_factory=list)
    error: str | None = None


def listing(folder: str, above: frozenset[str]) -> Listing:
    """List a folder. Treat a link to a folder in `above` as empty, to avoid a loop."""
    found = Listing()
    if os.path.realpath(folder) in above:
        return found
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and not os.path.exists(entry):
                    found.dangling.append(entry.name)
                elif not entry.is_dir():
                    found.files.append(entry.name)
                elif not entry.name.startswith("."):
                    found.folders.append(entry.name)
    except OSError as error:
        found.error = error.strerror
    found.files.sort()
    found.folders.sort()
    return found


def walk(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, Listing]]:
    found = listing(folder, above)
    yield folder, found
    above |= {os.path.realpath(folder)}
    for name in found.folders:
        yield from walk(os.path.join(folder, name), above)


def expand(texts: Sequence[str], base: Path = Path()) -> list[str]:
    """Return the paths that the patterns name, even missing ones. Raise if all are missing."""
    found = list(itertools.islice((p for t in texts for p in _expand(t, base)), MAX_SHARDS + 1))
    if len(found) > MAX_SHARDS:
        raise _too_many(texts[0])
    if not any(map(os.path.lexists, found)):
        more = f", nor at the {len(found) - 1:,} other paths" if found[1:] else ""
        raise InputError(
            f"There is no data at {found[0] if found else repr(texts[0])}{more}.",
            "Name a folder of images, or tar shards as in 'train-{000000..000019}.tar'.",
        )
    return _without_duplicates(found)


def _without_duplicates(paths: Sequence[str]) -> list[str]:
    """Drop other spellings of a path, and paths inside a folder that is also listed."""
    real = cache(os.path.realpath)
    places: dict[str, str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        places.setdefault(real(path) if os.path.isdir(path) else f"{real(folder)}/{name}", path)
    folders = set(filter(os.path.isdir, places))

    def is_inside_another(place: str) -> bool:
        walked = place in folders or (
            (is_image(place) or is_shard(place)) and os.path.exists(place)
        )
        above = (str(parent) for parent in Path(place).parents)
        return walked and "/." not in place and not folders.isdisjoint(above)

    return [path for place, path in places.items() if not (folders and is_inside_another(place))]


def _expand(text: str, base: Path) -> Iterator[str]:
    """Expand one pattern. A path that exists is never a pattern, whatever characters it has."""

    def placed(name: str) -> str:
        return str(base / os.path.expanduser(name))

    if not text or "\0" in text:
        return
    if os.path.lexists(placed(text)):
        yield placed(text)
    elif re.match(r"pipe:|[a-z][a-z0-9+]*://", text):
        raise InputError(
            "The data must be files, not an address or a command.",
            "Download the shards or mount their bucket, and name the files.",
        )
    elif "::" in text:
        yield from (path for piece in text.split("::") for path in _expand(piece, base))
    else:
        for name in _braces(text):
            is_glob = re.search(r"[*?[]", name) and not os.path.lexists(placed(name))
            pattern = os.path.expanduser(name)
            found = glob.glob(pattern, root_dir=base, recursive=True) if is_glob else []
            paths = list(map(placed, sorted(found)))
            # Skip other files beside the data, such as img2dataset's tables.
            known = [p for p in paths if is_shard(p) or is_image(p) or os.path.isdir(p)]
            yield from known or paths or [placed(name)]


def _braces(text: str) -> Iterator[str]:
    from braceexpand import braceexpand

    if "{" not in text:
        return iter([text])
    # Check the size first, since braceexpand builds each range in memory.
    ranges = [(a, b) for a, b, _ in _RANGE.findall(text)]
    if any(len(a + b) > 40 for a, b in ranges) or text.count("{") > 100:
        raise _too_many(text)
    if math.prod(abs(int(b) - int(a)) + 1 for a, b in ranges) > MAX_SHARDS:
        raise _too_many(text)
    try:
        return iter(braceexpand(text, escape=False))
    except ValueError:
        raise InputError(
            f"The braces of '{text}' do not match.", "Write them as in train-{000000..000019}.tar."
        ) from None


def _too_many(text: str) -> InputError:
    return InputError(
        f"'{text[:200]}' names more than {MAX_SHARDS:,} shards, which is the limit.",
        "Check the range, or take the shards in parts.",
    )
