"""Draw random images from the user's data, and read as little of it as possible."""

import itertools
import os
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from harness.data.sources import extension, is_image, is_shard, listing
from harness.errors import InputError
from harness.probe import tar
from harness.probe.tarshards import key_and_field

T = TypeVar("T")

# A tar has no index, so only the first this many samples of a shard can be drawn.
WINDOW = 1000
_LARGEST_LABEL = 1 << 10
_RUN_CHECK = "Run `imgmatrix check` to list each problem and its fix."


class Place(NamedTuple):
    """Locates an image: `member` in the tar `shard`, or the path `key` in the folder `shard`."""

    shard: str
    key: str
    member: str | None = None


class Drawn(NamedTuple):
    place: Place
    image: bytes
    label: bytes = b"0"


def places(paths: Sequence[str], seed: int) -> Iterator[Place]:
    """Yield images in random order, one from each shard or folder in turn."""
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"There is no data at {path}.", _RUN_CHECK)
    generator = random.Random(seed)
    shuffled = generator.sample(paths, len(paths))
    return _round_robin(_places_in(path, path, frozenset(), generator) for path in shuffled)


def _round_robin(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """Yield one item from each source in turn. Open a source only when it is needed."""
    waiting: deque[Iterator[T]] = deque()
    again = iter(lambda: waiting.popleft() if waiting else None, None)
    for source in itertools.chain(sources, again):
        for item in itertools.islice(source, 1):
            yield item
            waiting.append(source)


def _places_in(path: str, root: str, above: frozenset[str], draw: random.Random) -> Iterator[Place]:
    if os.path.isdir(path):
        found = listing(path, above)
        names = [n for n in found.files if (is_image(n) or is_shard(n)) and not n.startswith(".")]
        names += [name for name in found.folders if name != "__MACOSX"]
        draw.shuffle(names)
        above |= {os.path.realpath(path)}
        yield from _round_robin(_places_in(os.path.join(path, n), root, above, draw) for n in names)
    elif os.path.isfile(path) and is_image(path):
        root = os.path.dirname(path) if path == root else root
        yield Place(root, os.path.relpath(path, root or None))
    elif os.path.isfile(path):
        own = list(dict.fromkeys(itertools.islice(_places_in_shard(path), WINDOW)))
        yield from draw.sample(own, len(own))


def _places_in_shard(shard: str) -> Iterator[Place]:
    """Yield one image for each sample: the one that is most likely the photograph."""

    def images() -> Iterator[Place]:
        for entry in tar.scan(shard, lambda name: False):
            if isinstance(entry, tar.Fault):
                if entry.kind != tar.LINK:
                    raise InputError(f"{shard}: {entry.message}.", _RUN_CHECK)
            elif is_image(entry.name) and (parts := key_and_field(entry.name)):
                yield Place(shard, parts[0], entry.name)

    def preference(place: Place) -> tuple[bool, bool]:
        field = (place.member or "")[len(place.key) :].lower()
        plain = field.count(".") == 1 or re.search("rgb|colou?r|image|img", field)
        return not plain, extension(field) not in ("jpg", "jpeg")

    for _, own in itertools.groupby(images(), lambda place: place.key):
        yield min(own, key=preference)


def read(chosen: Sequence[Place]) -> Iterator[Drawn]:
    """Read the chosen images, in order. Read each shard only once."""
    contents = {
        shard: _members(shard, [place for place in chosen if place.shard == shard])
        for shard in dict.fromkeys(place.shard for place in chosen if place.member)
    }
    for place in chosen:
        if place.member:
            own = contents[place.shard]
            yield Drawn(place, own[place.member], own.get(place.key, b"0")[:_LARGEST_LABEL])
        else:
            with open(os.path.join(place.shard, place.key), "rb") as file:
                yield Drawn(place, file.read(tar.MAX_MEMBER_BYTES))


def _members(shard: str, chosen: Sequence[Place]) -> dict[str, bytes]:
    """Return the chosen images by member name, and their labels by key."""
    names, keys = {place.member for place in chosen}, {place.key for place in chosen}
    found: dict[str, bytes] = {}

    def is_label(name: str) -> bool:
        return name.lower().endswith(".cls") and name[:-4] in keys

    for entry in tar.scan(shard, lambda name: name in names or is_label(name)):
        if isinstance(entry, tar.Member) and entry.data is not None:
            found.setdefault(entry.name[:-4] if is_label(entry.name) else entry.name, entry.data)
        elif names <= found.keys():
            if (key_and_field(entry.name or "") or ("",))[0] not in keys:
                break
        elif isinstance(entry, tar.Fault) and entry.kind != tar.LINK:
            raise InputError(f"{shard}: {entry.message}.", _RUN_CHECK)
    return found
