"""The process that decodes images for `check` and `--data`."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import io
import os
import sys
import warnings
from typing import Any, Callable, TypeVar

from ..catalog.decoders import DECODERS, PIL, bytes_reader
from ..formats import jpeg
from ..outputs.arrays import as_pixels
from ..protocol import wire
from ..protocol.decoding import (
    DESCRIBE,
    LIST_DECODERS,
    PIXELS,
    Decode,
    ImageInfo,
    JpegState,
    Pixels,
    Undecoded,
)
from ..protocol.failures import Skip, one_line

T = TypeVar("T")

# Beyond this, Pillow itself refuses an image.
MAX_PIXELS = 178_956_970
MAX_TEXT_BYTES = 1 << 28
_ORIENTATION = 0x0112


class _TooManyPixels(Exception):
    pass


def _open(data: bytes) -> Any:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None
    try:
        image = Image.open(io.BytesIO(data))
    except OSError as error:
        if "cannot identify" not in str(error):
            raise
        raise OSError(f"cannot identify the image, which begins with {data[:12]!r}") from None
    if image.format == "EPS":
        raise OSError("it is PostScript, which cannot be decoded without running it")
    if image.width * image.height > MAX_PIXELS:
        raise _TooManyPixels(
            f"it has {image.width} x {image.height} pixels, and the limit is {MAX_PIXELS:,}"
        )
    return image


def describe(data: bytes) -> ImageInfo:
    try:
        return _describe(data)
    except (ValueError, OSError):
        if not data.startswith(b"\x89PNG"):
            raise
    from PIL import PngImagePlugin as png

    limits = png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY
    png.MAX_TEXT_CHUNK = png.MAX_TEXT_MEMORY = MAX_TEXT_BYTES
    try:
        return {**_describe(data), "long_text": True}
    finally:
        png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY = limits


def _describe(data: bytes) -> ImageInfo:
    image = _open(data)
    is_jpeg = image.format in ("JPEG", "MPO")
    state: tuple[JpegState, str] = "sound", ""
    if not is_jpeg or not jpeg.is_plainly_sound(data, image.size):
        image.load()
        state = jpeg.examine(data, image.size) if is_jpeg else state
    tagged = "exif" in image.info or image.format == "TIFF"
    try:
        orientation = image.getexif().get(_ORIENTATION) if tagged else None
    except Exception:
        orientation = None  # The pixels decode, even if the tags are damaged.
    return {
        "format": image.format,
        "mode": image.mode,
        "pixels": image.width * image.height,
        # Pillow cuts the colours of a 16-bit PNG to 8 bits, so only the header tells.
        "deep": image.mode[0] in "IF" or (image.format == "PNG" and data[24] == 16),
        "progressive": bool(image.info.get("progressive")),
        "orientation": orientation if isinstance(orientation, int) else None,
        "keyed": "transparency" in image.info,
        "long_text": False,
        "jpeg": state,
    }


@functools.lru_cache(None)
def _decoder(name: str) -> Callable[[bytes], Any]:
    return bytes_reader(DECODERS[name])


def _list_decoders(_: None) -> list[str]:
    names = []
    for name in DECODERS:
        with contextlib.suppress(Skip):
            _decoder(name)
            names.append(name)
    return names


def _pixels(data: bytes, how: Decode) -> Pixels:
    if how["decoder"] == PIL.name:
        _open(data)
    shape, dtype, _, raw = as_pixels(_decoder(how["decoder"])(data))
    digest, whole = hashlib.sha1(raw).hexdigest(), raw if how["whole"] else b""
    return {"shape": list(shape), "dtype": dtype, "hash": digest, "data": whole}


def _each(work: Callable[[bytes], T], images: list[bytes]) -> list[T | Undecoded]:
    def answer(data: bytes) -> T | Undecoded:
        try:
            return work(data)
        except _TooManyPixels as error:
            return {"error": str(error), "refused": True}
        except Exception as error:
            return {"error": one_line(error)[:300], "refused": False}

    return [answer(data) for data in images]


def main(*folders: str) -> None:
    """Serve on the standard streams. Pillow is in the first folder, and simplejpeg in the rest."""
    sys.path[:] = [*folders[:1], *sys.path, *folders[1:]]
    warnings.simplefilter("ignore")
    streams = wire.take_standard_streams()
    importlib.import_module("PIL.Image")
    if folders:
        importlib.import_module("simplejpeg")
    server = wire.Server()
    server.on(LIST_DECODERS, _list_decoders)
    server.on(DESCRIBE, lambda images: _each(describe, images))
    server.on(PIXELS, lambda how: _each(lambda data: _pixels(data, how), how["images"]))
    server.serve(*streams)
    os._exit(0)
