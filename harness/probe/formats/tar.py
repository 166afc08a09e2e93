"""Read a tar file as a stream. Report every fault, and continue after it where possible.

Python's tarfile stops without an error at a truncated or damaged header, and so loses members.
"""

from __future__ import annotations

import io
import os
import re
import zlib
from typing import IO, Any, Callable, Iterator, NamedTuple, Union

from .compressed import ZSTD, Compression, Decompressed, compression_of

BLOCK = 512
# The limit for a member that is read. One that is skipped may have any size.
MAX_MEMBER_BYTES = 256 << 20
CUT, DAMAGED, JOINED, NOT_A_TAR = "cut", "damaged-header", "joined", "not-a-tar"
TOO_LARGE, LINK, UNREADABLE = "too-large", "link", "unreadable"
MANY_STREAMS, ZERO_TAIL, UNSUPPORTED = "many-streams", "zero-tail", "unsupported-format"
# This reader has lost no member at these faults.
HARMLESS = (MANY_STREAMS, ZERO_TAIL)

_MAX_EXTENSION_BYTES = 8 << 20
_CHUNK = 1 << 20
_USUAL_RECORD = 20 * BLOCK
# A record of 32 MiB. No tape drive takes more, and bsdtar stops at an eighth of it.
_MOST_BLOCKING = 1 << 16
# Files that do not end in zeros, unless something padded them after their end marker.
_NO_ZERO_END = re.compile(r"\.(jpe?g|png|webp|gif|json|txt|cls)$", re.IGNORECASE)
_END_MARKERS = (b"\xff\xd9", b"IEND\xaeB`\x82")
_FEWEST_ZEROS = 8
_TAIL = 8 * BLOCK
_EMPTY = bytes(BLOCK)
_FILES = b"0\x007S"
_LINKS = b"12"
_LONG_NAME, _LONG_LINK, _PAX, _SPARSE = b"LKxS"
# Links, devices and folders have a size field, but no content follows.
_NO_CONTENT = b"123456"


class Member(NamedTuple):
    name: str
    size: int
    # None if it was not wanted.
    data: bytes | None


class TarFault(NamedTuple):
    kind: str
    message: str
    # The member at fault, where it is known.
    name: str | None = None


TarEntry = Union[Member, TarFault]


class _Cut(Exception):
    """The file ends early. The arguments say where, and name the member if there is one."""


def too_large(name: str, size: int) -> TarFault:
    limit = f"{MAX_MEMBER_BYTES >> 20} MiB"
    return TarFault(TOO_LARGE, f"{name} has {size:,} bytes, and the limit is {limit}", name)


def compression(start: bytes) -> Compression | None:
    """Tell the compression from the first block of a file."""
    return None if _is_header(start[:BLOCK]) else compression_of(start)


def scan(path: str, wanted: Callable[[str], bool]) -> Iterator[TarEntry]:
    """Yield each regular file and each fault, in order. Read only the wanted content."""
    try:
        with io.BufferedReader(io.FileIO(path)) as file:
            yield from read(file, wanted)
    except OSError as error:
        yield fault_of(error)


def read(file: io.BufferedReader[Any], wanted: Callable[[str], bool]) -> Iterator[TarEntry]:
    """Do as `scan` does, for an open file or a stream. Raise its OSErrors."""
    packed = compression(file.peek(BLOCK))
    streams = Decompressed(file, packed) if packed else None
    if streams:
        reader = _Reader(io.BufferedReader(streams, _CHUNK >> 4), None)
    else:
        reader = _Reader(file, os.fstat(file.fileno()).st_size if file.seekable() else None)
    try:
        yield from reader.entries(wanted)
    except _Cut as cut:
        where, *name = cut.args
        yield TarFault(CUT, f"the tar is cut at byte {reader.at}, {where}", *name)
    except EOFError:
        yield TarFault(CUT, "the compressed stream is cut")
    first = streams.first_stream_bytes if streams else None
    # zstd is read through its own command, which takes all the streams.
    if packed and packed is not ZSTD and first is not None and first < reader.members_end:
        share = f"the first {first:,} of {reader.members_end:,} bytes"
        message = f"it has several {packed.name} streams, and webdataset reads only {share}"
        yield TarFault(MANY_STREAMS, message)


def fault_of(error: OSError) -> TarFault:
    return TarFault(UNREADABLE, f"it cannot be read: {error.strerror or error}")


class _Reader:
    def __init__(self, stream: IO[bytes], length: int | None) -> None:
        """Pass `length` only for a stream that can seek."""
        self._stream = stream
        self._length = length
        self.at = self.members_end = 0
        # The last member's name and size, and what was read of it last, with its padding.
        self._last: tuple[str | None, int, bytes] = (None, 0, b"")

    def entries(self, wanted: Callable[[str], bool]) -> Iterator[TarEntry]:
        overrides: dict[bytes, bytes] = {}
        header = self._block()
        while True:
            if not _is_header(header):
                fault, header = self._recover(header, self.at - len(header))
                if fault:
                    yield fault
                if not header:
                    return
                overrides = {}
            kind = header[156]
            sparse = overrides.get(b"GNU.sparse.name")
            raw_name = sparse or overrides.get(b"path") or _name(header)
            name = raw_name.decode(errors="surrogateescape")
            size = _number(overrides[b"size"], 10) if b"size" in overrides else _size(header)
            if size < 0:
                yield TarFault(DAMAGED, f"the header at byte {self.at - BLOCK} has no size", name)
                header, overrides = self._next_header(), {}
                if not header:
                    return
                continue
            if kind in (_LONG_NAME, _LONG_LINK, _PAX):
                yield from self._extension(kind, size, overrides)
            else:
                overrides = {}
                if kind == _SPARSE:
                    self._skip_holes(header)
                yield from self._member(kind, name, size, wanted(name), bool(sparse))
            header = self._block()

    def _skip_holes(self, header: bytes) -> None:
        """Pass the blocks that go on with the list of a sparse member's holes."""
        goes_on = header[482:483]
        while goes_on.strip(b"\0"):
            goes_on = self._block()[504:505]

    def _member(
        self, kind: int, name: str, size: int, keep: bool, sparse: bool
    ) -> Iterator[TarEntry]:
        if kind in _FILES and not name.endswith("/"):
            if keep and (sparse or kind == _SPARSE):
                yield TarFault(UNSUPPORTED, f"{name} is stored as a sparse file", name)
                self._content(size, False, name)
            elif keep and size > MAX_MEMBER_BYTES:
                yield too_large(name, size)
                self._content(size, False, name)
            else:
                yield Member(name, size, self._content(size, keep, name))
        elif kind in _LINKS:
            yield TarFault(LINK, f"{name} is a link, which readers skip", name)
        elif kind not in _NO_CONTENT:
            self._content(size, False, name)
        if kind in _NO_CONTENT:
            self._last, self.members_end = (name, 0, b""), self.at

    def _extension(self, kind: int, size: int, overrides: dict[bytes, bytes]) -> Iterator[TarFault]:
        """Read an extended header, which holds the long name or the size of the next member."""
        start = self.at - BLOCK
        data = self._content(size, size <= _MAX_EXTENSION_BYTES, None)
        try:
            if data is None:
                raise ValueError
            if kind == _LONG_NAME:
                overrides[b"path"] = data.partition(b"\0")[0]
            elif kind == _PAX:
                overrides.update(_pax_records(data))
        except ValueError:
            yield TarFault(DAMAGED, f"the extended header at byte {start} is damaged")

    def _block(self) -> bytes:
        block = self._stream.read(BLOCK)
        self.at += len(block)
        return block

    def _content(self, size: int, keep: bool, name: str | None) -> bytes | None:
        end, data, tail = self.at + size + -size % BLOCK, None, b""
        if self._length is not None and end > self._length:
            self.at = self._length
        else:
            if keep:
                data = tail = self._stream.read(size)
                self.at += len(data)
            if self._length is not None:
                self.at = self._stream.seek(end)
            while self.at < end and (chunk := self._stream.read(min(_CHUNK, end - self.at))):
                self.at += len(chunk)
                tail = tail[-_TAIL:] + chunk
        if self.at < end:
            raise _Cut(f"inside a member{f', {name}' if name else ''}", name)
        self._last, self.members_end = (name, size, tail), end
        return data

    def _recover(self, block: bytes, start: int) -> tuple[TarFault | None, bytes]:
        """Explain a block that is not a header. Return the fault and the next good header."""
        if not start and block != _EMPTY and (len(block) == BLOCK or not _begins_tar(block)):
            following = self._next_header()
            if following or block[257:262] == b"ustar":
                return TarFault(DAMAGED, "the header at byte 0 is damaged"), following
            what = f"it begins with {block[:16]!r}" if block else "it is empty"
            return TarFault(NOT_A_TAR, f"it is not a tar file: {what}"), b""
        if len(block) < BLOCK:
            raise _Cut("inside a header" if block else "between members, with no end-of-archive")
        if block != _EMPTY:
            return TarFault(DAMAGED, f"the header at byte {start} is damaged"), self._next_header()
        while not block.strip(b"\0") and block:
            block = self._block()
        zeros = self.at - len(block) - start
        if not block:
            if zeros < 2 * BLOCK:
                raise _Cut("inside the end-of-archive blocks")
            is_usual = not start or zeros - 2 * BLOCK < _USUAL_RECORD
            return None if is_usual else self._judge_zeros(start), b""
        if _is_header(block) and zeros >= 2 * BLOCK:
            return TarFault(JOINED, f"two tars are joined: readers stop at byte {start}"), block
        message = f"readers stop at the zeros at byte {start}, and data follows them"
        return TarFault(DAMAGED, message), block if _is_header(block) else self._next_header()

    def _judge_zeros(self, start: int) -> TarFault | None:
        """Tell a large record's padding from a download that was allocated and never finished."""
        name, size, tail = self._last
        if self._length is not None:
            self._stream.seek(max(0, self.members_end - _TAIL))
            tail = self._stream.read(min(self.members_end, _TAIL))
        tail = tail[: len(tail) - -size % BLOCK]
        content = tail.rstrip(b"\0")
        lost = size and len(tail) - len(content) >= min(size, _FEWEST_ZEROS)
        lost = lost and not content.endswith(_END_MARKERS)
        message = f"it has only zeros from byte {start:,} to its end at {self.at:,}"
        # An extended header has no name, and a member must follow it.
        if name is None or (lost and _NO_ZERO_END.search(name)):
            return TarFault(CUT, f"{message}, and they begin inside {name or 'a header'}", name)
        if not (factors := _blocking_factors(self.at - start, self.at)):
            return TarFault(CUT, f"{message}, like an unfinished download")
        # A download has the length of the whole tar, which is mostly a number of usual records.
        if lost or (not self.at % _USUAL_RECORD and not any(map(_is_round, factors))):
            return TarFault(ZERO_TAIL, f"{message}: padding, or an unfinished download")
        return None

    def _next_header(self) -> bytes:
        for block in iter(self._block, b""):
            if block[257:262] == b"ustar" and _is_header(block):
                return block
        return b""


def _blocking_factors(zeros: int, length: int) -> list[int]:
    """List each `tar -b` for which the zeros are two empty blocks and the last record's padding."""
    blocks, least = length // BLOCK, zeros // BLOCK - 1
    factors = range(least, _MOST_BLOCKING + 1)
    return [] if length % BLOCK else [factor for factor in factors if not blocks % factor]


def _is_round(factor: int) -> bool:
    """Tell whether people choose such a blocking factor: a small one, 256, or 500."""
    return factor <= 128 or not factor & (factor - 1) or len(str(factor).rstrip("0")) == 1


def _is_header(block: bytes) -> bool:
    if len(block) < BLOCK:
        return False
    field = block[148:156]
    stated = _number(field, 8) - 8 * ord(" ") + sum(field)
    # The low half of Adler-32 is one more than the sum, modulo 65521, and far quicker than sum().
    if stated > 0 and (stated + 1) % 65521 == zlib.adler32(block) & 0xFFFF:
        return True
    # Some old tars add the bytes up as signed.
    return stated > 0 and stated == sum(memoryview(block).cast("b"))


def _begins_tar(start: bytes) -> bool:
    """Return whether a partial block looks like a header, whose name is padded with zeros."""
    return start[257:262] == b"ustar" or (start[:1] > b" " and b"\0" * 8 in start[:100])


def _name(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        return header[345:500].partition(b"\0")[0] + b"/" + name
    return name


def _size(header: bytes) -> int:
    """Parse the size, which is octal or in GNU's base 256."""
    if header[124] == 0x80:
        return int.from_bytes(header[125:136], "big")
    return _number(header[124:136], 8)


def _number(field: bytes, base: int) -> int:
    """Parse a number. Return -1 if the field is not one."""
    try:
        return int(field.partition(b"\0")[0].strip() or b"0", base)
    except ValueError:
        return -1


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 0
    while start < len(data):
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if not space < end <= len(data):
            raise ValueError
        name, _, value = data[space + 1 : end - 1].partition(b"=")
        yield name, value
        start = end
