"""A Docker build context: a Dockerfile, and one layer as a tar file.

One `ADD` of a tar file is three times as fast as a `COPY` of the same folder.
"""

import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from harness.engines.build import layers
from harness.engines.build.engine import Layer
from harness.packages.cache import digest
from harness.packages.download import Downloads


def write_archive(layer: Layer, downloads: Downloads, archive: Path) -> None:
    """The layer, with its base, as a tar file to be unpacked at the root of an image."""
    roots = []
    if layer.base:
        key = digest(layers.LAYOUT, [file.sha256 for file in layer.base])
        roots.append(
            downloads.cache.entry("base", key, partial(layers.write_base, layer.base, downloads))
        )
    with tempfile.TemporaryDirectory(dir=downloads.cache.folder("scratch")) as root:
        layer.write(Path(root, "opt", layer.kind), Path("/opt", layer.kind), Path("/opt/stack"))
        _pack([*roots, Path(root)], archive)


def _pack(roots: Sequence[Path], archive: Path) -> None:
    """Cells run under the caller's uid, so everything is readable whatever the host's umask."""

    def readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        # Bytecode is tied to whole seconds, and fractions would cost a header for each file.
        member.mtime = int(member.mtime)
        member.mode |= 0o755 if member.isdir() or member.mode & 0o100 else 0o644
        return member

    with tarfile.TarFile(archive, "w", copybufsize=1 << 20) as tar:
        for entry in (entry for root in roots for entry in sorted(root.iterdir())):
            tar.add(entry, entry.name, filter=readable)


def stream(files: dict[str, Path]) -> Iterator[bytes]:
    """The files as a tar stream, never held in memory."""
    for name, path in files.items():
        member = tarfile.TarInfo(name)
        member.size = path.stat().st_size
        yield member.tobuf()
        with path.open("rb") as source:
            while chunk := source.read(1 << 20):
                yield chunk
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
