"""Pack a layer as a tar file: its `ADD` is three times as fast as a `COPY` of the folder."""

import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.engines.build import layers
from harness.engines.build.engine import Layer
from harness.packages.cache import digest
from harness.packages.download import Downloads


def write_archive(layer: Layer, downloads: Downloads, archive: Path) -> None:
    """Write the layer and its base as a tar file, to be unpacked at the root of an image."""
    roots = []
    if layer.base:
        key = digest(layers.LAYOUT, [file.sha256 for file in layer.base])
        write_base = partial(layers.write_base, layer.base, downloads)
        roots.append(downloads.cache.entry("base", key, write_base))
    with tempfile.TemporaryDirectory(dir=downloads.cache.folder("scratch")) as root:
        layer.write(Path(root, "opt", layer.kind), Path("/opt", layer.kind), Path("/opt/stack"))
        with tarfile.TarFile(archive, "w", copybufsize=1 << 20) as tar:
            for top in (*roots, Path(root)):
                for entry in sorted(top.iterdir()):
                    tar.add(entry, entry.name, filter=_readable)


def _readable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make a file readable whatever the host's umask, because cells run under the caller's uid."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # Bytecode is tied to whole seconds, and fractions would cost a header for each file.
    member.mtime = int(member.mtime)
    member.mode |= 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member


def stream(folder: Path) -> Iterator[bytes]:
    """Yield the folder's files as a tar stream, without holding them in memory."""
    for path in folder.iterdir():
        member = tarfile.TarInfo(path.name)
        member.size = path.stat().st_size
        yield member.tobuf()
        with path.open("rb") as source:
            yield from iter(partial(source.read, 1 << 20), b"")
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
