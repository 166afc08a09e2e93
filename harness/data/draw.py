"""Draw random images from the user's data, and read as little of it as possible."""

import itertools
import os
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from harness.data.archives import Archive, Wanted, open_archive
from harness.data.sources import extension, is_dotted, is_image, is_shard, listing
from harness.data.streams import Stream
from harness.data.unread import Unread
from harness.errors import InputError
from harness.probe.formats import tar
from harness.probe.formats.tarshards import key_and_field

T = TypeVar("T")

# A tar has no index, so only the first this many samples of a shard can be drawn.
WINDOW = 1000
# The same for a stream, whose skipped bytes are downloaded too. It grows if more are needed.
STREAM_WINDOW = 100
_LARGEST_LABEL = 1 << 10
_RUN_CHECK = "Run `imgmatrix check` to list each problem and its fix."


class ImageLocation(NamedTuple):
    """Locates an image: `member` in the archive `shard`, or the path `key` in that folder."""

    shard: str
    key: str
    member: str | None = None


class Drawn(NamedTuple):
    place: ImageLocation
    image: bytes
    label: bytes | None = None
    # Whether it came from a compressed tar.
    compressed: bool = False


class Drawer:
    """Draws up to `count` images. `unread` counts the other files in the folders that it lists."""

    def __init__(self, seed: int, count: int) -> None:
        self._random, self._count = random.Random(seed), count
        self._stream_window = WINDOW
        self.unread = Unread()

    def places(self, paths: Sequence[str]) -> Iterator[ImageLocation]:
        """Yield images in random order, one from each shard or folder in turn."""
        for path in paths:
            if not isinstance(path, Stream) and not os.path.exists(path):
                raise InputError(f"There is no data at {path}.", _RUN_CHECK)
        self._stream_window = min(WINDOW, max(STREAM_WINDOW, -(-self._count // len(paths))))
        shuffled = self._random.sample(paths, len(paths))
        each = (self._places_in(path, path, frozenset()) for path in shuffled)
        return itertools.islice(_round_robin(each), self._count)

    def _places_in(self, path: str, root: str, above: frozenset[str]) -> Iterator[ImageLocation]:
        is_stream = isinstance(path, Stream)
        if is_stream or (os.path.isfile(path) and not is_image(path)):
            own = _places_in_shard(path, self._stream_window if is_stream else WINDOW, self.unread)
            yield from self._random.sample(own, len(own))
        elif os.path.isdir(path):
            found, names = listing(path, above), []
            for name in (name for name in found.files if not name.startswith(".")):
                if is_image(name) or is_shard(name):
                    names.append(name)
                else:
                    self.unread.add(name, 0)
            names += [name for name in found.folders if name != "__MACOSX"]
            self._random.shuffle(names)
            above |= {os.path.realpath(path)}
            inside = (self._places_in(os.path.join(path, name), root, above) for name in names)
            yield from _round_robin(inside)
        elif os.path.isfile(path):
            root = os.path.dirname(path) if path == root else root
            yield ImageLocation(root, os.path.relpath(path, root or None))


def _round_robin(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """Yield one item from each source in turn. Open a source only when it is needed."""
    waiting: deque[Iterator[T]] = deque()

    def in_turn() -> Iterator[Iterator[T]]:
        yield from sources
        while waiting:
            yield waiting.popleft()

    for source in in_turn():
        # A source that has ended gives no item, and so is not queued again.
        for item in itertools.islice(source, 1):
            yield item
            waiting.append(source)


def _members_of(shard: str, archive: Archive, wanted: Wanted) -> Iterator[tar.Member]:
    """Yield a shard's members. Raise at a fault that loses some."""
    for entry in archive.entries(wanted):
        if isinstance(entry, tar.Member):
            yield entry
        elif entry.kind not in (tar.LINK, *tar.HARMLESS):
            raise InputError(f"{shard}: {entry.message}.", _RUN_CHECK)


def _places_in_shard(shard: str, window: int, unread: Unread) -> list[ImageLocation]:
    """List one image for each sample: the one that is most likely the photograph."""
    # For each key, the names of its members by field.
    samples: dict[str, dict[str, str]] = {}
    with_image: set[str] = set()
    with open_archive(shard) as archive:
        for name, _, _ in _members_of(shard, archive, lambda name: False):
            if not (parts := key_and_field(name)):
                continue
            key, field = (name, extension(name)) if archive.is_folder else parts
            if is_image(name):
                with_image.add(key)
            else:
                unread.add(name, 0)
            own = samples.setdefault(key, {})
            if not archive.is_zip and (len(with_image) > window or len(own) > 2 * WINDOW):
                if len(with_image) > window:
                    with_image.discard(key)
                break
            own.setdefault(field, name)
    return [
        place
        for key, own in samples.items()
        if key in with_image
        for place in _images_of(shard, key, own, len(with_image) == 1)
    ]


def _images_of(
    shard: str, key: str, members: dict[str, str], is_alone: bool
) -> list[ImageLocation]:
    def preference(field: str) -> tuple[bool, bool]:
        plain = "." not in field or re.search("rgb|colou?r|image|img", field)
        return not plain, extension(field) not in ("jpg", "jpeg")

    images = [field for field, name in members.items() if is_image(name)]
    if is_dotted(members, is_alone):
        return [ImageLocation(shard, members[f].rpartition(".")[0], members[f]) for f in images]
    return [ImageLocation(shard, key, members[min(images, key=preference)])]


def read(chosen: Sequence[ImageLocation]) -> Iterator[Drawn]:
    """Read the chosen images, in order. Read each shard only once."""
    contents = {
        shard: _read_shard(shard, [place for place in chosen if place.shard == shard])
        for shard in dict.fromkeys(place.shard for place in chosen if place.member)
    }
    for place in chosen:
        if place.member:
            yield contents[place.shard][place]
        else:
            with open(os.path.join(place.shard, place.key), "rb") as file:
                yield Drawn(place, file.read(tar.MAX_MEMBER_BYTES))


def _read_shard(shard: str, chosen: Sequence[ImageLocation]) -> dict[ImageLocation, Drawn]:
    names, keys = {place.member for place in chosen}, {place.key for place in chosen}
    starts = tuple(f"{key}." for key in keys)
    images: dict[str | None, bytes] = {}
    labels: dict[str, bytes] = {}

    def is_wanted(name: str) -> bool:
        return name in names or (name.lower().endswith(".cls") and name[:-4] in keys)

    with open_archive(shard) as archive:
        for name, _, data in _members_of(shard, archive, is_wanted):
            if data is not None and name in names:
                images.setdefault(name, data)
            elif data is not None:
                labels.setdefault(name[:-4], data[:_LARGEST_LABEL])
            elif len(images) == len(names) and not name.startswith(starts):
                break
    if len(images) < len(names):
        raise InputError(f"{shard} changed while it was read.", "Name data that stays the same.")
    return {
        place: Drawn(place, images[place.member], labels.get(place.key), archive.is_compressed)
        for place in chosen
    }
