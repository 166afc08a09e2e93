"""Describe a case's outputs, naming each array by its hash.

The host then asks only for the pixels that it has not yet seen from another cell.
"""

from __future__ import annotations

import hashlib
import io
import itertools
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

from .protocol import StageOutput

TEXT_CHARACTERS = 2000
# Of a generator, which may have no end.
MOST_ITEMS = 1000
_PIL_TYPES = {"I": "<i4", "F": "<f4", "I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2"}


class Outputs:
    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self._stages: dict[str, StageOutput] = {}

    def stages(self) -> list[StageOutput]:
        return list(self._stages.values())

    def add_pixels(
        self, stage: str, image: Any, levels: tuple[float, float], layout: str | None = None
    ) -> None:
        """Keep an image as height x width x channels of 0-255 levels."""
        self._keep(stage, *as_pixels(image, levels), scale=1.0)
        self._stage(stage)["layout"] = layout

    def add_value(self, stage: str, value: Any) -> None:
        """Keep any value: its images, arrays and tensors as pixels, and the rest as text."""
        self.add_text(stage, self._text(stage, value, ()))

    def add_text(self, stage: str, text: str, digest: str | None = None) -> None:
        digest = digest or hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        self._stage(stage).update({"text": text[:TEXT_CHARACTERS], "text_sha256": digest})

    def _stage(self, name: str) -> StageOutput:
        return self._stages.setdefault(name, {"name": name, "arrays": []})

    def _keep(
        self, stage: str, shape: Any, kept_as: str, dtype: str, data: bytes, scale: float | None
    ) -> None:
        digest = hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        self._stage(stage)["arrays"].append(
            {
                "sha256": digest,
                "shape": list(shape),
                "kept_as": kept_as,
                "dtype": dtype,
                "scale": scale,
            }
        )

    def _text(self, stage: str, value: Any, parents: tuple[int, ...]) -> str:
        if isinstance(value, (str, int, type(None))):
            return repr(value)
        if id(value) in parents:
            return "..."

        def inner(item: Any) -> str:
            return self._text(stage, item, (*parents, id(value)))

        value = _content(value)
        if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
            return repr(value.item())
        found = _image(value) if _is_image(value) else _array(value)
        if found:
            self._keep(stage, *found, scale=None)
            return "<pixels>"
        if isinstance(value, (bytes, bytearray, memoryview)):
            return f"<{len(value)} bytes, sha256 {hashlib.sha256(bytes(value)).hexdigest()}>"
        if isinstance(value, Mapping):
            keys = sorted(value, key=repr)
            return "{" + ", ".join(f"{inner(key)}: {inner(value[key])}" for key in keys) + "}"
        if isinstance(value, (set, frozenset)):
            return "{" + ", ".join(sorted(map(inner, value))) + "}"
        if isinstance(value, (list, tuple)):
            return "[" + ", ".join(map(inner, value)) + "]"
        if hasattr(value, "tolist"):
            return inner(value.tolist())
        plain = repr(value) == object.__repr__(value) or hasattr(value, "__dataclass_fields__")
        if plain and hasattr(value, "__dict__"):
            return type(value).__name__ + inner(vars(value))
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _content(value: Any) -> Any:
    """Return the content of a buffer, a generator or `getdata()`, which their repr hides."""
    if isinstance(value, (io.BytesIO, io.StringIO)) and not value.closed:
        return value.getvalue()
    if isinstance(value, (types.GeneratorType, map, filter, zip, enumerate)):
        return list(itertools.islice(value, MOST_ITEMS))
    if type(value).__name__ == "ImagingCore":
        return sys.modules["PIL.Image"].Image()._new(value)
    return value


def _is_image(value: Any) -> bool:
    return any(
        kind.__module__ == "PIL.Image" and kind.__name__ == "Image" for kind in type(value).__mro__
    )


def _image(image: Any) -> tuple[Any, str, str, bytes]:
    """Return the shape, the stored type, the type as users know it and the bytes, without NumPy."""
    mode = image.mode
    if mode in ("P", "PA", "1"):
        clear = mode == "PA" or "transparency" in image.info
        image = image.convert("L" if mode == "1" else "RGBA" if clear else "RGB")
    shape = (image.height, image.width, len(image.getbands()))
    return shape, _PIL_TYPES.get(mode, "|u1"), "uint8" if mode == "RGB" else mode, image.tobytes()


def as_pixels(image: Any, levels: tuple[float, float] | None = None) -> tuple[Any, str, str, bytes]:
    """Read a PIL image, a CHW tensor or an HWC array. `levels` are a scale and an offset."""
    if _is_image(image):
        return _image(image)
    import numpy

    array = numpy.moveaxis(image.numpy(), -3, -1) if hasattr(image, "numpy") else image
    dtype = str(array.dtype)
    if levels and dtype != "uint8":
        array = (array.astype("f8") * levels[0] + levels[1]).astype("<f4")
        whole = numpy.rint(array).clip(0, 255)
        # Whole levels but for rounding: a quarter of the size, and mostly stored already.
        if numpy.abs(array - whole).max() < 1e-3:
            array = whole.astype("u1")
    return array.shape, array.dtype.str, dtype, array.tobytes()


def _array(value: Any) -> tuple[Any, str, str, bytes] | None:
    if hasattr(value, "detach") and hasattr(value, "numpy"):
        dtype = str(value.dtype).rpartition(".")[2]
        value = (value.float() if dtype == "bfloat16" else value).detach().cpu().numpy()
    elif hasattr(value, "__array_interface__") and hasattr(value, "dtype"):
        dtype = str(value.dtype)
    else:
        return None
    if value.dtype.kind not in "buif":
        return None
    return value.shape, value.dtype.str, dtype, value.tobytes()
