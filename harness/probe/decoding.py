"""The process that decodes images for `check` and `--data`."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import os
import sys
import warnings
from typing import Any, Callable, TypeVar

from . import protocol, wire
from .failures import one_line

T = TypeVar("T")

# Beyond this, Pillow itself refuses an image.
MAX_PIXELS = 178_956_970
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


def describe(data: bytes) -> protocol.ImageInfo:
    image = _open(data)
    image.load()
    tagged = "exif" in image.info or image.format == "TIFF"
    try:
        orientation = image.getexif().get(_ORIENTATION) if tagged else None
    except Exception:
        orientation = None  # Loaders do not read the tags, so damaged ones do no harm.
    return {
        "format": image.format,
        "mode": image.mode,
        "pixels": image.width * image.height,
        # Pillow cuts the colours of a 16-bit PNG to 8 bits, so only the header tells.
        "deep": image.mode[0] in "IF" or (image.format == "PNG" and data[24] == 16),
        "progressive": bool(image.info.get("progressive")),
        "orientation": orientation if isinstance(orientation, int) else None,
    }


def _pil(data: bytes) -> tuple[list[int], str, bytes]:
    image = _open(data).convert("RGB")
    return [image.height, image.width, 3], "|u1", image.tobytes()


def _torchvision(data: bytes) -> tuple[list[int], str, bytes]:
    import numpy
    import torch
    from torchvision.io import ImageReadMode, decode_image

    torch.set_num_threads(1)
    encoded = torch.from_numpy(numpy.frombuffer(bytearray(data), numpy.uint8))
    array = numpy.moveaxis(decode_image(encoded, ImageReadMode.RGB).numpy(), -3, -1)
    return list(array.shape), array.dtype.str, array.tobytes()


def _pixels(data: bytes, how: protocol.Decode) -> protocol.Pixels:
    shape, dtype, raw = {"pil": _pil, "torchvision": _torchvision}[how["decoder"]](data)
    digest = hashlib.sha1(raw).hexdigest()
    return {"shape": shape, "dtype": dtype, "hash": digest, "data": raw if how["whole"] else b""}


def _has_torchvision() -> bool:
    if importlib.util.find_spec("torchvision") is None:
        return False
    return hasattr(importlib.import_module("torchvision.io"), "ImageReadMode")


def _each(work: Callable[[bytes], T], images: list[bytes]) -> list[T | protocol.Undecoded]:
    def answer(data: bytes) -> T | protocol.Undecoded:
        try:
            return work(data)
        except _TooManyPixels as error:
            return {"error": str(error), "refused": True}
        except Exception as error:
            return {"error": one_line(error)[:300], "refused": False}

    return [answer(data) for data in images]


def main(*folders: str) -> None:
    """Serve on the standard streams. `folders` go first on the import path."""
    sys.path[:0] = folders
    warnings.simplefilter("ignore")
    streams = wire.take_standard_streams()
    importlib.import_module("PIL.Image")
    server = wire.Server()
    server.on(protocol.LIST_DECODERS, lambda _: ["pil", *["torchvision"] * _has_torchvision()])
    server.on(protocol.DESCRIBE, lambda images: _each(describe, images))
    server.on(protocol.PIXELS, lambda how: _each(lambda data: _pixels(data, how), how["images"]))
    server.serve(*streams)
    os._exit(0)
