"""Find out what a recipe does with the files on which decoders disagree."""

from __future__ import annotations

import contextlib
import io
import os
import random
import struct
import tempfile
from typing import Any, Callable

from ..protocol.cases import Behaviour
from .libraries import require

# A function from a path to an array of 0-255 levels.
Load = Callable[[str], Any]

# A difference counts if it is this many levels above the one on a plain JPEG.
MARGIN = 3
_ORIENTATION, _TURN_RIGHT = 0x0112, 6
_FRAME, _SCAN, _END = b"\xff\xc0", b"\xff\xda", b"\xff\xd9"
# The horizontal and vertical sampling factors of each component. Pillow cannot write these.
_SAMPLINGS = {
    "4:1:0": ((4, 2), (1, 1), (1, 1)),
    "4:1:1": ((4, 1), (1, 1), (1, 1)),
    "4:4:0": ((1, 2), (1, 1), (1, 1)),
    "3x1": ((3, 1), (1, 1), (1, 1)),
    "mixed-sampling": ((2, 2), (2, 1), (1, 1)),
}


def behaviours(load: Load, reference: Load) -> dict[str, Behaviour]:
    """Give both functions one file of each kind, and compare their results."""
    with tempfile.TemporaryDirectory() as folder:

        def results(data: bytes) -> tuple[Any, Any]:
            # ImageNet has a PNG with this ending.
            path = os.path.join(folder, "image.JPEG")
            with open(path, "wb") as file:
                file.write(data)
            return _attempt(load, path), _attempt(reference, path)

        plain, unusual = files()
        own, other = results(plain)
        if own is None or other is None:
            return {}
        limit = abs(own - other).max() + MARGIN
        return {kind: _behaviour(*results(data), limit) for kind, data in unusual.items()}


def _behaviour(own: Any, other: Any, limit: float) -> Behaviour:
    """Compare two results. None stands for an exception."""
    if own is None:
        return "same" if other is None else "raises"
    if other is None:
        return "accepts"
    return "same" if own.shape == other.shape and abs(own - other).max() <= limit else "differs"


def _attempt(load: Load, path: str) -> Any:
    try:
        return load(path)
    except Exception:
        return None


def files() -> tuple[bytes, dict[str, bytes]]:
    """Return a plain JPEG and the unusual files. They are smooth, so that all resizes agree."""
    images = require("PIL.Image")
    ramp, rings = images.linear_gradient("L"), images.radial_gradient("L")
    image = images.merge("RGB", (ramp, ramp.rotate(90), rings)).resize((320, 256))
    exif = images.Exif()
    exif[_ORIENTATION] = _TURN_RIGHT
    plain, inks = _encoded(image), image.convert("CMYK").split()[:3]
    black = ramp.resize(image.size).point(lambda level: level // 2)
    deep = black.convert("I").convert("I;16")
    unusual = {
        "EXIF orientation": _encoded(image, exif=exif.tobytes()),
        "CMYK": _encoded(images.merge("CMYK", (*inks, black))),
        "grey": _encoded(image.convert("L")),
        "progressive JPEG": _encoded(image, progressive=True),
        **_with_odd_headers(plain),
        **{f"{name} JPEG": _sampled(plain, factors) for name, factors in _SAMPLINGS.items()},
        "truncated JPEG": plain[: len(plain) // 2],
    }
    others = {
        "PNG": (image.convert("RGBA"), "PNG"),
        "16-bit PNG": (deep, "PNG"),
        "palette PNG": (image.convert("P"), "PNG"),
        **{name: (image, name) for name in ("BMP", "GIF", "PPM", "TIFF")},
        "WebP": (image, "WEBP"),
    }
    for kind, (content, format) in others.items():
        # If this Pillow was built without the format, the reference cannot read it either.
        with contextlib.suppress(KeyError, OSError):
            unusual[kind] = _encoded(content, format)
    return plain, unusual


def _encoded(image: Any, format: str = "JPEG", **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _with_odd_headers(plain: bytes) -> dict[str, bytes]:
    """Make files on which libjpeg warns. Pillow ignores warnings, and some decoders do not."""
    scan = plain.index(_SCAN)
    return {
        "JPEG with a padded header": plain[:scan] + bytes(3) + plain[scan:],
        "JPEG with stray bytes": plain[: -len(_END)] + bytes(32) + _END,
        # Samsung's phones write these.
        "JPEG with zero scan parameters": plain[: scan + 11] + bytes(3) + plain[scan + 14 :],
        "JFIF 2.01": plain.replace(b"JFIF\0\1\1", b"JFIF\0\2\1", 1),
    }


def _sampled(plain: bytes, factors: tuple[tuple[int, int], ...]) -> bytes:
    """Write a JPEG of flat blocks, with the plain file's size and its standard Huffman tables."""
    frame = plain.index(_FRAME)
    header = bytearray(plain[: plain.index(_SCAN) + 14])
    header[frame + 11 : frame + 18 : 3] = bytes(16 * across + down for across, down in factors)
    height, width = struct.unpack_from(">HH", plain, frame + 5)
    unit_width, unit_height = 8 * factors[0][0], 8 * factors[0][1]
    units = len(range(0, width, unit_width)) * len(range(0, height, unit_height))
    # A block is one step darker or brighter than the last, and then it ends.
    luma, chroma = ("01001010", "01011010"), ("01000", "01100")
    unit = []
    for codes, (across, down) in zip((luma, chroma, chroma), factors):
        unit += [codes] * (across * down)
    draw = random.Random(0)
    bits = "".join(draw.choice(codes) for codes in unit * units)
    bits += "1" * (-len(bits) % 8)
    data = int(bits, 2).to_bytes(len(bits) // 8, "big")
    return bytes(header) + data.replace(b"\xff", b"\xff\0") + _END
