"""List the shards and images to check, and check the images that are files of their own."""

import itertools
import os
import stat
from collections.abc import Callable, Iterator, Sequence

from harness.check.findings import Finding
from harness.check.images import Encoded
from harness.check.shard import is_from_macos
from harness.data import sources
from harness.errors import InputError
from harness.matrix.model import Matrix
from harness.probe import tar


class FileList:
    """Holds the files of part I of N of the data. With no patterns, it takes the matrix's data."""

    def __init__(
        self, patterns: Sequence[str], matrix: Callable[[], Matrix] | None, part: tuple[int, int]
    ) -> None:
        data = matrix().data if matrix and not patterns else None
        if not patterns and not data:
            raise InputError("There is nothing to check.", "Name shards or a folder of images.")
        paths = sources.expand(data.paths, data.base) if data else sources.expand(patterns)
        self.shards: list[str] = []
        self.unreadable: list[Finding] = []
        # The folder that the user named, and paths in it. These are joined, to save memory.
        self._images: list[tuple[str, str]] = []
        self._first, self._step = part[0] - 1, part[1]
        for path in paths:
            if os.path.isdir(path):
                self._add_folder(path)
            elif sources.is_image(path):
                self._images.append((os.path.dirname(path) or ".", os.path.basename(path)))
            else:
                self.shards.append(path)
        if not self.shards and not self._images and not self.unreadable:
            raise InputError(
                f"{paths[0]} holds no image and no tar shard.",
                f"Images end in {', '.join(sources.IMAGE_FORMATS)}; "
                "shards in .tar, .tar.gz or .tgz.",
            )
        self.shards = list(dict.fromkeys(self.shards))[self._first :: self._step]
        if self._first:
            self.unreadable = []

    def images(self) -> Iterator[tuple[str, str]]:
        everything = ((root, key) for root, keys in self._images for key in keys.split("\0"))
        return itertools.islice(everything, self._first, None, self._step)

    def _add_folder(self, root: str) -> None:
        for folder, listing in sources.walk(root):
            inside = "" if folder == root else os.path.relpath(folder, root) + os.sep
            if listing.error:
                message = f"{folder} cannot be read: {listing.error}"
                self.unreadable.append(Finding(root, inside or None, tar.UNREADABLE, message))
            for key in (inside + name for name in listing.dangling):
                message = f"{key} is a broken link"
                self.unreadable.append(Finding(root, key, tar.UNREADABLE, message))
            self.shards += (os.path.join(folder, n) for n in listing.files if sources.is_shard(n))
            if keys := "\0".join(inside + n for n in listing.files if sources.is_image(n)):
                self._images.append((root, keys))


def check_file(root: str, key: str, decode: Callable[[Encoded], None] | None) -> Iterator[Finding]:
    """Check an image file, and pass it to `decode`."""
    path = os.path.join(root, key)
    try:
        found = os.stat(path)
        if is_from_macos(key):
            message = f"{key} is macOS metadata, which loaders read as an image"
            yield Finding(root, key, "macos-file", message)
        elif not stat.S_ISREG(found.st_mode):
            yield Finding(root, key, tar.UNREADABLE, f"{key} is not a regular file")
        elif not found.st_size:
            yield Finding(root, key, "empty-file", f"{key} is empty")
        elif found.st_size > tar.MAX_MEMBER_BYTES:
            yield Finding(root, key, tar.TOO_LARGE, tar.too_large(key, found.st_size).message)
        elif decode:
            with open(path, "rb") as file:
                decode(Encoded(root, key, key, file.read()))
    except OSError as error:
        if error.filename != path:
            raise
        yield Finding(root, key, tar.UNREADABLE, f"{key} cannot be read: {error.strerror}")
