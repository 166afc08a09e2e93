"""Decompress gzip, bzip2, xz and zstd files, which may hold several streams and padding."""

from __future__ import annotations

import importlib
import io
import re
import sys
import zlib
from typing import Any, Callable, NamedTuple

_CHUNK = 1 << 16
_MAGIC_BYTES = 6


class _Gzip:
    """Gives zlib the interface of the other decompressors."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        plain = self._zlib.decompress(self._zlib.unconsumed_tail + data, most)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(plain) < most
        return plain


def _zstd() -> Any:
    zstd = importlib.import_module(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )
    # The default limit refuses what `zstd --long=31` writes.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


class Compression(NamedTuple):
    # The name of its command.
    name: str
    magic: bytes
    decompressor: Callable[[], Any]


# pzstd begins with a skippable frame, which has its own magic number.
ZSTD = Compression("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd)
_COMPRESSIONS = (
    Compression("gzip", rb"\x1f\x8b\x08", _Gzip),
    Compression("bzip2", rb"BZh", lambda: importlib.import_module("bz2").BZ2Decompressor()),
    Compression("xz", rb"\xfd7zXZ\0", lambda: importlib.import_module("lzma").LZMADecompressor()),
    ZSTD,
)


def compression_of(start: bytes) -> Compression | None:
    return next((each for each in _COMPRESSIONS if re.match(each.magic, start)), None)


class Decompressed(io.RawIOBase):
    """Reads every stream of a file. Raises EOFError if one is cut, and OSError if it is damaged."""

    def __init__(self, source: io.BufferedReader[Any], compression: Compression) -> None:
        self._source, self._compression = source, compression
        self._stream = compression.decompressor()
        self._pending = b""
        self._at = 0
        # How many bytes the first stream held. None until it has ended.
        self.first_stream_bytes: int | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._stream and (not self._stream.eof or self._next_stream()):
            data, self._pending = self._pending, b""
            if not data and self._stream.needs_input and not (data := self._source.read1(_CHUNK)):
                raise EOFError
            try:
                plain = self._stream.decompress(data, len(buffer))
            except Exception as error:  # Each library has its own class.
                raise OSError(f"its {self._compression.name} data is damaged ({error})") from None
            if plain:
                buffer[: len(plain)] = plain
                self._at += len(plain)
                return len(plain)
        return 0

    def _next_stream(self) -> bool:
        """Skip the padding, and start the next stream if there is one."""
        if self.first_stream_bytes is None:
            self.first_stream_bytes = self._at
        rest = self._stream.unused_data.lstrip(b"\0")
        while len(rest) < _MAGIC_BYTES and (more := self._source.read1(_CHUNK)):
            rest = (rest + more).lstrip(b"\0")
        if re.match(self._compression.magic, rest):
            self._stream, self._pending = self._compression.decompressor(), rest
            return True
        # Readers ignore other bytes. Read them all, because a pipe reports a failure at its end.
        while self._source.read1(_CHUNK):
            pass
        self._stream = None
        return False
