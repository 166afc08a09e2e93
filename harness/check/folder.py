"""The images of a folder, and what is wrong with them short of decoding."""

import os
import stat
from collections.abc import Callable, Iterator

from harness.check.findings import Finding
from harness.check.images import Encoded
from harness.check.shard import is_from_macos
from harness.probe import tar


def inspect_file(
    root: str, key: str, decode: Callable[[Encoded], None] | None
) -> Iterator[Finding]:
    path = os.path.join(root, key)
    try:
        found = os.stat(path)
        if is_from_macos(key):
            message = f"{key} is macOS's metadata, which loaders take for an image"
            yield Finding(root, key, "macos-file", message)
        elif not stat.S_ISREG(found.st_mode):
            yield Finding(root, key, tar.UNREADABLE, f"{key} is no regular file")
        elif not found.st_size:
            yield Finding(root, key, "empty-file", f"{key} has no bytes")
        elif found.st_size > tar.MAX_MEMBER_BYTES:
            yield Finding(root, key, tar.TOO_LARGE, tar.too_large(key, found.st_size).message)
        elif decode:
            with open(path, "rb") as file:
                data = file.read()
            decode(Encoded(root, key, key, data))
    except OSError as error:
        if error.filename != path:
            raise
        yield Finding(root, key, tar.UNREADABLE, f"{key} cannot be read: {error.strerror}")
