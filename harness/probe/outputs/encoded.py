"""Decode the files and bytes whose encoding can change while their content does not."""

from __future__ import annotations

import binascii
import io
import os
import re
from importlib import import_module
from typing import Any, Callable, NamedTuple

from . import metadata

# Raw pixels may look like a format with a weak signature, so bytes with no name need one of these.
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"BM")
_IMAGE_ENDINGS = (".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".pcx", ".ico", ".qoi")
# The signatures of PNG, JPEG, GIF and WebP, as base64 writes them.
_BASE64 = re.compile(r"(data:image/\w+;base64,)?((?:iVBORw0K|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/]+=*)")


def decode(data: bytes, name: str = "") -> Any:
    """Return the content, or None if the format is unknown or the data is damaged."""
    ending = os.path.splitext(name)[1].lower()
    reader = _BY_ENDING.get(ending)
    if data.startswith(_IMAGE_STARTS) or data[4:8] == b"ftyp" or ending in _IMAGE_ENDINGS:
        reader = _image
    elif data.startswith(b"\x93NUMPY"):
        reader = _npy
    elif not reader and data.startswith(b"PK\3\4"):
        reader = _zip
    elif data.startswith(b"\x1f\x8b"):
        reader = _gzip
    elif data[257:262] == b"ustar":
        reader = _tar
    try:
        return reader(io.BytesIO(data)) if reader else None
    except Exception:  # The bytes are compared instead.
        return None


def from_base64(text: str) -> tuple[str, bytes] | None:
    """Return the prefix and the bytes of an image that is written as text."""
    match = _BASE64.fullmatch(text)
    if not match or len(match[2]) % 4 or match[2].endswith("==="):
        return None
    return match[1] or "", binascii.a2b_base64(match[2])


def _image(stream: io.BytesIO) -> Any:
    image = import_module("PIL.Image").open(stream)
    if _loses_values(image):
        return None
    frames, durations = [], []
    for frame in import_module("PIL.ImageSequence").Iterator(image):
        mode = frame.mode
        if (image.format, mode) == ("PNG", "I"):
            mode = "I;16"  # Before 10.3, Pillow widens a PNG's 16 bits to 32.
        elif mode in ("L", "RGB") and "transparency" in frame.info:
            mode += "A"
        frames.append(frame.copy() if mode == frame.mode else frame.convert(mode))
        durations.append(frame.info.get("duration") or 0)
    orientation = image.getexif().get(metadata.ORIENTATION, 1)
    return Picture(str(image.format), orientation, metadata.describe(image, durations), frames)


def _loses_values(image: Any) -> bool:
    """Tell whether Pillow would drop channels of the file, or cut its values to 8 bits."""
    if getattr(image, "tag_v2", {}).get(metadata.SAMPLES_PER_PIXEL, 1) > len(image.getbands()):
        return True
    if image.mode.startswith(("I", "F")):
        return False
    # Pillow names the depth of a PNG or a TIFF in the raw mode. That of an AVIF is unknown.
    return image.format in ("AVIF", "HEIF") or any(
        tile[0] in ("ppm", "ppm_plain") or ";16" in str(tile[3]) for tile in image.tile
    )


class Picture(NamedTuple):
    encoding: str
    orientation: int
    # Its other metadata, in words.
    display: str
    frames: list[Any]


def _npy(stream: io.BytesIO) -> Any:
    import numpy

    return numpy.load(stream)


def _zip(stream: io.BytesIO) -> Any:
    import zipfile

    with zipfile.ZipFile(stream) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        # A name that is there twice would hide one of its members.
        return members if len(members) == len(archive.namelist()) else None


def _gzip(stream: io.BytesIO) -> Any:
    import gzip

    return gzip.decompress(stream.read())


def _tar(stream: io.BytesIO) -> Any:
    import tarfile

    with tarfile.open(fileobj=stream) as archive:
        files = ((m, archive.extractfile(m) if m.isfile() else None) for m in archive)
        return [(member.name, file.read() if file else member.linkname) for member, file in files]


def _json(stream: io.BytesIO) -> Any:
    import json

    return json.load(stream)


def _json_lines(stream: io.BytesIO) -> Any:
    return [_json(io.BytesIO(line)) for line in stream]


def _pickle(stream: io.BytesIO) -> Any:
    import pickle

    return pickle.load(stream)  # The script wrote it, and we run the script anyway.


def _torch(stream: io.BytesIO) -> Any:
    from inspect import signature

    load = import_module("torch").load
    # From 2.6 on, torch refuses other objects than tensors unless it is told otherwise.
    anything = {"weights_only": False} if "weights_only" in signature(load).parameters else {}
    return load(stream, map_location="cpu", **anything)


_BY_ENDING: dict[str, Callable[[io.BytesIO], Any]] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".pkl": _pickle,
    ".pickle": _pickle,
    ".pt": _torch,
    ".pth": _torch,
}
