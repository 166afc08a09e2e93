"""Find out what a recipe does with the files on which decoders disagree."""

from __future__ import annotations

import io
import os
import tempfile
from typing import Any, Callable

from ..protocol.cases import Behaviour
from .libraries import require

# A function from a path to an array of 0-255 levels.
Load = Callable[[str], Any]

# A difference counts if it is this many levels above the one on a plain JPEG.
MARGIN = 3
TRUNCATED = "truncated JPEG"
_ORIENTATION, _TURN_RIGHT = 0x0112, 6


def behaviours(load: Load, reference: Load) -> dict[str, Behaviour]:
    """Give both functions one file of each kind, and compare their results."""
    with tempfile.TemporaryDirectory() as folder:

        def results(data: bytes) -> tuple[Any, Any]:
            path = os.path.join(folder, "image")
            with open(path, "wb") as file:
                file.write(data)
            return _attempt(load, path), _attempt(reference, path)

        plain, unusual = _files()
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


def _files() -> tuple[bytes, dict[str, bytes]]:
    """Return a plain JPEG and the unusual files. They are smooth, so that all resizes agree."""
    images = require("PIL.Image")
    ramp, rings = images.linear_gradient("L"), images.radial_gradient("L")
    image = images.merge("RGB", (ramp, ramp.rotate(90), rings)).resize((320, 256))
    exif = images.Exif()
    exif[_ORIENTATION] = _TURN_RIGHT

    def encoded(image: Any, format: str = "JPEG", **options: object) -> bytes:
        file = io.BytesIO()
        image.save(file, format, **options)
        return file.getvalue()

    plain, inks = encoded(image), image.convert("CMYK").split()[:3]
    black = ramp.resize(image.size).point(lambda level: level // 2)
    return plain, {
        "EXIF orientation": encoded(image, exif=exif.tobytes()),
        "CMYK": encoded(images.merge("CMYK", (*inks, black))),
        "grey": encoded(image.convert("L")),
        "PNG": encoded(image.convert("RGBA"), "PNG", compress_level=0),
        TRUNCATED: plain[: len(plain) // 2],
    }
