"""Prove an exported wheel: install it in a plain virtual environment, and read sample files there.

usage: write FOLDER PILLOW   Write the samples with the Pillow in that folder, and `own.json`.
       compare FOLDER WHEEL  Write `cell.json` from this Python, and `wheel.json` from a new one.
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

from ..protocol.proof import WheelReading
from .libraries import prove

_TIFF = {"LZW": "tiff_lzw", "Deflate": "tiff_adobe_deflate", "PackBits": "packbits"}
_TIFF.update({"JPEG": "jpeg", "Zstandard": "zstd", "LZMA": "lzma"})
# The name of each sample, with its mode, its format and the options to write it with.
_SAMPLES: dict[str, tuple[str, str, dict[str, Any]]] = {
    **{name: ("RGB", name, {}) for name in ("JPEG", "PNG", "GIF", "BMP", "TIFF", "AVIF")},
    "progressive JPEG": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
    "grey JPEG": ("L", "JPEG", {}),
    "CMYK JPEG": ("CMYK", "JPEG", {}),
    "PNG with alpha": ("RGBA", "PNG", {}),
    "JPEG 2000": ("RGB", "JPEG2000", {}),
    "WebP": ("RGB", "WEBP", {}),
    "lossless WebP": ("RGBA", "WEBP", {"lossless": True}),
    "TIFF with Group 4": ("1", "TIFF", {"compression": "group4"}),
    **{f"TIFF with {name}": ("RGB", "TIFF", {"compression": c}) for name, c in _TIFF.items()},
}


def main(action: str, folder: str, argument: str) -> None:
    {"write": _write, "compare": _compare, "read": _read}[action](Path(folder), argument)


def _write(folder: Path, pillow: str) -> None:
    sys.path.insert(0, pillow)
    from PIL import Image

    size = (400, 304)
    bands = [Image.effect_mandelbrot(size, (-2, -1, 1, 1), 60)]
    bands += [make("L").resize(size) for make in (Image.linear_gradient, Image.radial_gradient)]
    image = Image.merge("RGBA", [*bands, bands[1]])
    for name, (mode, kind, options) in _SAMPLES.items():
        image.convert(mode).save(folder / f"{name}.sample", kind, **options)
    _read(folder, "own")


def _compare(folder: Path, wheel: str) -> None:
    venv.create(folder / "venv", symlinks=True, with_pip=True)
    python = str(folder / "venv/bin/python")
    install = ["-m", "pip", "--isolated", "install", "--no-index", "--no-compile", wheel]
    # An existing environment has a Pillow on this path.
    plain = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for arguments in (install, [sys.argv[0], "proof.wheel_check", "read", str(folder), "wheel"]):
        if subprocess.call([python, *arguments], stdin=subprocess.DEVNULL, env=plain):
            sys.exit(1)
    _read(folder, "cell")


def _read(folder: Path, name: str) -> None:
    proof = prove(leave_out=("torch", "torchvision", "numpy"))
    from PIL import Image

    Image.init()
    pixels = {}
    for path in sorted(folder.glob("*.sample")):
        try:
            image = Image.open(path)
            image.load()
        except (OSError, AttributeError):  # Old releases miss an attribute where they lack a codec.
            continue
        filters = (Image.BILINEAR, Image.BICUBIC, Image.LANCZOS)
        sizes = ((224, 224), (500, 333))
        resized = (image.convert("RGB").resize(size, each) for size in sizes for each in filters)
        data = b"".join(each.tobytes() for each in (image, *resized))
        pixels[path.stem] = hashlib.sha256(data).hexdigest()
    reading = WheelReading(proof=proof, formats=sorted(Image.OPEN), pixels=pixels)
    (folder / f"{name}.json").write_text(json.dumps(reading), encoding="utf-8")
