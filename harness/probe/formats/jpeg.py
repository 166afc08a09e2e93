"""Find damage in a JPEG's pixel data. libjpeg decodes past it with a warning, which Pillow drops.

simplejpeg raises the first warning. A harmless one would hide the rest, so a file that draws one
is tried again without the parts that hold no pixels.
"""

from __future__ import annotations

import re
from typing import Iterator

from ..protocol.decoding import JpegState
from .huffman import SEQUENTIAL, SOS, Segment, judge, lacks_scans

_SOI, _EOI = b"\xff\xd8", b"\xff\xd9"
_LONGEST_RESTART_INTERVAL = b"\xff\xdd\0\4\xff\xff"
_MARKER = re.compile(rb"\xff[^\0\1\xd0-\xd8\xff]")
# The frame headers of lossless and arithmetic coding.
_UNCOMMON = re.compile(rb"\xff[\xc3\xc9-\xcb]\0")
# These are libjpeg's words.
_CERTAIN = re.compile(r"premature end of data|bad \w+ code|found marker|Inconsistent progression")
_LEFT_OVER = "extraneous bytes"
# libjpeg does not notice fewer stray bytes than it has read ahead.
_READ_AHEAD = 8


def is_plainly_sound(data: bytes, size: tuple[int, int]) -> bool:
    """Tell whether libjpeg reads the file with no warning, in a coding that Pillow also reads."""
    return not _UNCOMMON.search(data) and not _first_warning(_careful(data, size), reduced=True)


def _careful(data: bytes, size: tuple[int, int]) -> bytes:
    """Declare a restart interval that is too long to be reached. The file's own replaces it.

    libjpeg-turbo then leaves its fast path, which passes invalid codes with no warning.
    """
    blocks = (size[0] // 8 + 4) * (size[1] // 8 + 4)
    if blocks >= 0xFFFF:
        return data
    return _SOI + _LONGEST_RESTART_INTERVAL + data[len(_SOI) :]


def examine(data: bytes, size: tuple[int, int]) -> tuple[JpegState, str]:
    """Judge a JPEG that Pillow has decoded. Return its state, and libjpeg's message."""
    data = data if _UNCOMMON.search(data) else _careful(data, size)
    if not (first := _first_warning(data)):
        return "sound", ""
    if _CERTAIN.search(first):
        return "damaged", first
    segments = list(read_segments(data))
    warning = _first_warning(join_segments(segments))
    if _LEFT_OVER in first and lacks_scans(segments):
        return "damaged", first
    if not warning or (_LEFT_OVER in warning and _has_only_filler(segments)):
        return ("stray-bytes", first) if _LEFT_OVER in first else ("sound", "")
    if _CERTAIN.search(warning):
        return "damaged", warning
    state = judge(segments)
    if _LEFT_OVER in warning:
        return "stray-bytes" if state in ("sound", "stray-bytes") else "damaged", warning
    # simplejpeg refuses a few sound files, such as those with rare subsampling.
    if state == "sound":
        return state, ""
    return state, warning if state == "unchecked" else "its Huffman codes do not fit its blocks"


def _first_warning(data: bytes, reduced: bool = False) -> str:
    import simplejpeg

    # An eighth of the size in grey reads every bit of the file, and skips most other work.
    size = {"min_height": 1, "min_width": 1} if reduced else {}
    try:
        simplejpeg.decode_jpeg(data, "GRAY", strict=True, **size)
    except (ValueError, KeyError) as error:
        return str(error) or "unknown error"
    return ""


def read_segments(data: bytes) -> Iterator[Segment]:
    """Yield the segments that decide the pixels, up to the end marker."""
    found = _MARKER.search(data, len(_SOI))
    sequential = scanned = False
    while found and found[0] != _EOI:
        marker, start = found[0][1], found.end()
        end = start + max(2, int.from_bytes(data[start : start + 2], "big"))
        found = _MARKER.search(data, end)
        body, rest = data[start + 2 : end], data[end : found.start() if found else None]
        sequential |= marker in SEQUENTIAL
        scanned |= marker == SOS
        if marker == SOS and sequential:
            body = body[:-3] + b"\0\x3f\0"  # Some cameras leave zeros here, and libjpeg warns.
        if scanned:
            # Bytes between later segments may be a scan that has lost its header.
            yield Segment(marker, body, rest.rstrip(b"\xff"))
        elif marker < 0xE0:  # The others are metadata.
            yield Segment(marker, body, b"")


def join_segments(segments: list[Segment]) -> bytes:
    parts = (
        bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2, "big") + body + rest
        for marker, body, rest in segments
    )
    return _SOI + b"".join(parts) + _EOI


def _has_only_filler(segments: list[Segment]) -> bool:
    """Tell whether the file is sound without a run of equal bytes before its end marker."""
    *others, last = segments
    rest = last.rest.rstrip(last.rest[-1:])
    if len(last.rest) - len(rest) < _READ_AHEAD:
        return False
    # The last real byte may equal the filler.
    shorter = (last._replace(rest=last.rest[: len(rest) + kept]) for kept in (0, 1, 2))
    return any(not _first_warning(join_segments([*others, each])) for each in shorter)
