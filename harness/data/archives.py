"""Read the members of a shard: a tar or a zip, in a file or from a stream."""

import io
import re
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from harness.data.streams import Stream, StreamError, open_stream
from harness.probe.formats import tar
from harness.probe.formats.tarshards import key_and_field

Wanted = Callable[[str], bool]

_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")
_OTHER_FORMATS = {
    "a 7z archive": rb"7z\xbc\xaf\x27\x1c",
    "a RAR archive": rb"Rar!\x1a\x07",
    "compressed with LZ4": rb"\x04\x22\x4d\x18",
    "a Parquet table": rb"PAR1\x15",
    "an Arrow table": rb"ARROW1\0",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a part of a split zip": rb"PK\x07\x08",
    "a HEIF image or a video": rb"\0\0..ftyp",
}


class Archive(NamedTuple):
    entries: Callable[[Wanted], Iterator[tar.TarEntry]]
    is_compressed: bool = False
    is_zip: bool = False
    # A zip without labels is a packed folder: each image is a sample, whatever its name.
    is_folder: bool = False


@contextmanager
def open_archive(shard: str) -> Iterator[Archive]:
    """Open a shard for one pass. Whatever goes wrong becomes a fault among its entries."""
    with ExitStack() as stack:
        try:
            archive = _open(shard, stack)
        except OSError as error:
            archive = _only(_fault_of(error))
        yield archive


def _open(shard: str, stack: ExitStack) -> Archive:
    file: io.BufferedReader[Any]
    if isinstance(shard, Stream):
        file = stack.enter_context(open_stream(shard))
    else:
        file = stack.enter_context(io.BufferedReader(io.FileIO(shard)))
    start = file.peek(tar.BLOCK)
    if start.startswith(_ZIP_STARTS):
        if file.seekable():
            return _open_zip(file)
        # A zip's directory is at its end, so a streamed zip has to be stored first.
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        return _open_zip(copy)
    for name, magic in _OTHER_FORMATS.items():
        if re.match(magic, start, re.DOTALL):
            return _only(tar.TarFault(tar.UNSUPPORTED, f"it is {name}, which is not read"))

    def entries(wanted: Wanted) -> Iterator[tar.TarEntry]:
        try:
            yield from tar.read(file, wanted)
        except OSError as error:
            yield _fault_of(error)

    return Archive(entries, is_compressed=bool(tar.compression(start)))


def _fault_of(error: OSError) -> tar.TarFault:
    return error.fault if isinstance(error, StreamError) else tar.fault_of(error)


def _only(fault: tar.TarFault) -> Archive:
    return Archive(lambda wanted: iter([fault]))


def _open_zip(file: IO[bytes]) -> Archive:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return _only(
            tar.TarFault(tar.CUT, "the zip is cut or damaged: it has no directory at its end")
        )
    members = [info for info in archive.infolist() if not info.filename.endswith("/")]
    is_folder = not any(info.filename.lower().endswith(".cls") for info in members)
    if not is_folder:
        # A zip is read by name, so the members of a sample need not be adjacent.
        members.sort(key=lambda info: (key_and_field(info.filename) or ("",))[0])

    def entries(wanted: Wanted) -> Iterator[tar.TarEntry]:
        return (_zip_entry(archive, info, wanted(info.filename)) for info in members)

    return Archive(entries, is_zip=True, is_folder=is_folder)


def _zip_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo, is_wanted: bool) -> tar.TarEntry:
    name, size = info.filename, info.file_size
    if stat.S_ISLNK(info.external_attr >> 16):
        return tar.TarFault(tar.LINK, f"{name} is a link, which readers skip", name)
    if not is_wanted:
        return tar.Member(name, size, None)
    if size > tar.MAX_MEMBER_BYTES:
        return tar.too_large(name, size)
    if info.flag_bits & 1:
        return tar.TarFault(tar.UNSUPPORTED, f"{name} is encrypted", name)
    try:
        with archive.open(info) as member:
            # With a size, a member that is larger than it claims cannot fill the memory.
            return tar.Member(name, size, member.read(size + 1))
    except NotImplementedError:
        method = zipfile.compressor_names.get(info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        return tar.TarFault(tar.UNSUPPORTED, f"{name} is compressed with {method}", name)
    except Exception as error:  # Each decompressor has its own class.
        return tar.TarFault(tar.UNREADABLE, f"{name} is damaged: {error or 'it is cut'}", name)
