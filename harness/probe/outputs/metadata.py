"""Describe what an image file says beside its pixels, apart from how it is encoded."""

from __future__ import annotations

import hashlib
import numbers
import sys
from typing import Any

ORIENTATION, SAMPLES_PER_PIXEL = 274, 277
_NESTED_TAGS = (34665, 34853)  # The camera's settings, and GPS.
_IGNORED_TAGS = {
    # The size, the depth, the compression, the strips and the tiles of a TIFF.
    *(254, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320),
    *(322, 323, 324, 325, 338, 339, 347, 530, 531, 532),
    # The program that wrote the file, and when.
    *(305, 306),
    # Places in the file, and what is described elsewhere.
    *(*_NESTED_TAGS, 40965, 34675, ORIENTATION),
}
_IGNORED_TEXTS = ("Software", "Creation Time", "date:")
# A profile's header has the time at which it was made.
_ICC_HEADER_BYTES = 128


def describe(image: Any, durations: list[float]) -> str:
    """Return a phrase for each kind of metadata that the file has."""
    found = {
        "colour profile": (image.info.get("icc_profile") or b"")[_ICC_HEADER_BYTES:],
        "durations": [round(each) for each in durations] if any(durations[1:]) else None,
        "loops": [image.info.get("loop")] if len(durations) > 1 else None,
        # A TIFF has it in its tags.
        "resolution": None if image.format == "TIFF" else _resolution(image),
        "tags": _tags(image.getexif()),
        "texts": _texts(image),
    }
    digests = {k: hashlib.sha256(repr(v).encode()).hexdigest() for k, v in found.items() if v}
    return "".join(f", {name} {digest[:16]}" for name, digest in digests.items())


def orientation(image: Any) -> int:
    """Return the turn that an image in memory still needs, by the EXIF that it carries."""
    try:
        exif = sys.modules["PIL.Image"].Exif()
        exif.load(image.info["exif"])
        return int(exif[ORIENTATION])
    except Exception:  # It has none, or a damaged one.
        return 1


def _resolution(image: Any) -> list[int]:
    # Older releases of Pillow round it.
    return [round(each) for each in image.info.get("dpi", ()) if each]


def _tags(exif: Any) -> list[tuple[int, int, object]]:
    groups = {0: exif, **{tag: exif.get_ifd(tag) or {} for tag in _NESTED_TAGS if tag in exif}}
    return [
        (group, tag, _plain(tags[tag]))
        for group, tags in groups.items()
        for tag in sorted(tags)
        if tag not in _IGNORED_TAGS
    ]


def _plain(value: Any) -> object:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, numbers.Rational) and not isinstance(value, int):
        return float(value) if value.denominator else None
    return value


def _texts(image: Any) -> list[object]:
    """List a PNG's texts, a JPEG's comments, XMP and IPTC, and the comment or XMP of the others."""
    if image.format == "PNG":
        texts = sorted(image.text.items())
        return [(key, str(text)) for key, text in texts if not key.startswith(_IGNORED_TEXTS)]
    if hasattr(image, "applist"):
        segments = (data for name, data in image.applist if name in ("COM", "APP1", "APP13"))
        return [data for data in segments if not data.startswith(b"Exif")]
    if image.format == "TIFF":
        return []
    return [image.info[key] for key in ("comment", "xmp") if image.info.get(key)]
