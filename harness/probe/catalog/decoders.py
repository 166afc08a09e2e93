"""The image decoders. The suites, `check`, `--data` and the reports all follow from `DECODERS`.

The host imports this file too, so import a decoder's library only inside its functions.
"""

from __future__ import annotations

import io
from typing import Any, Callable, Dict, NamedTuple

from ..protocol.failures import Failure, Skip
from .libraries import require
from .optional import require_optional


class Decoder(NamedTuple):
    name: str  # In case ids.
    title: str  # In reports.
    # Imports the library, or raises Skip. The function that it returns decodes bytes to RGB:
    # a PIL image, a CHW tensor or an HWC array.
    from_bytes: Callable[[], Callable[[bytes], Any]]
    # The same for a path, if the library reads files itself.
    from_file: Callable[[], Callable[[str], Any]] | None = None
    # The formats that it reads, by Pillow's names. None means all.
    formats: tuple[str, ...] | None = None
    # What a cell must get from PyPI, besides Pillow and torch.
    requirements: tuple[str, ...] = ()
    needs_torch: bool = False


class _Decoders(Dict[str, Decoder]):
    def __missing__(self, name: str) -> Decoder:
        from difflib import get_close_matches

        (nearest,) = get_close_matches(name, self, 1, 0)
        raise Failure(f"unknown decoder '{name}'. Did you mean '{nearest}'?")


def file_reader(decoder: Decoder) -> Callable[[str], Any]:
    """Return a function that decodes the file at a path."""
    if decoder.from_file:
        return decoder.from_file()
    decode = decoder.from_bytes()

    def read(path: str) -> Any:
        with open(path, "rb") as file:
            return decode(file.read())

    return read


def pil_reader(draft: tuple[int, int] | None = None) -> Callable[[Any], Any]:
    """Return a function that decodes a path or a file. With `draft`, it may reduce the scale."""
    open_image = require("PIL.Image").open

    def read(file: Any) -> Any:
        image = open_image(file)
        if draft:
            image.draft("RGB", draft)
        image.load()
        return image if image.mode == "RGB" else image.convert("RGB")

    return read


def _pil_from_bytes() -> Callable[[bytes], Any]:
    read = pil_reader()
    return lambda data: read(io.BytesIO(data))


def _torchvision_io() -> Any:
    images = require("torchvision.io")
    if not all(hasattr(images, name) for name in ("read_image", "decode_image", "ImageReadMode")):
        raise Skip("this torchvision cannot decode images to RGB")
    return images


def _torchvision_from_bytes() -> Callable[[bytes], Any]:
    torch, numpy, images = require("torch"), require("numpy"), _torchvision_io()
    torch.set_num_threads(1)

    def decode(data: bytes) -> Any:
        encoded = torch.from_numpy(numpy.frombuffer(bytearray(data), numpy.uint8))
        return images.decode_image(encoded, images.ImageReadMode.RGB)

    return decode


def _torchvision_from_file() -> Callable[[str], Any]:
    images = _torchvision_io()
    read_image, rgb = images.read_image, images.ImageReadMode.RGB
    return lambda path: read_image(path, rgb)


def _torchcodec_from_bytes() -> Callable[[bytes], Any]:
    decoders = require_optional("torchcodec").decoders
    if not hasattr(decoders, "decode_image"):
        raise Skip("TorchCodec decodes images only from 0.16")
    decode: Callable[[bytes], Any] = decoders.decode_image
    return decode


def _opencv_from_bytes() -> Callable[[bytes], Any]:
    cv2, numpy = require_optional("cv2"), require("numpy")
    cv2.setNumThreads(0)

    def decode(data: bytes) -> Any:
        image = cv2.imdecode(numpy.frombuffer(data, numpy.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise OSError("cv2.imdecode returned None")
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    return decode


def _simplejpeg_from_bytes() -> Callable[[bytes], Any]:
    decode: Callable[[bytes], Any] = require_optional("simplejpeg").decode_jpeg
    return decode


# The reference: every other decoder is compared with it.
PIL = Decoder("pil", "PIL", _pil_from_bytes, pil_reader)
TORCHVISION = Decoder(
    "torchvision",
    "torchvision",
    _torchvision_from_bytes,
    _torchvision_from_file,
    formats=("JPEG", "MPO", "PNG"),
    needs_torch=True,
)
DECODERS = _Decoders({decoder.name: decoder for decoder in (PIL, TORCHVISION)})

# Only the cells of a matrix with `recipes` have these, so the other suites have no cases for them.
_OF_RECIPES = (
    Decoder(
        "torchcodec",
        "TorchCodec",
        _torchcodec_from_bytes,
        formats=("JPEG", "MPO", "PNG", "WEBP", "GIF", "AVIF"),
        needs_torch=True,
    ),
    Decoder("opencv", "OpenCV", _opencv_from_bytes, formats=("JPEG", "MPO", "PNG", "WEBP", "BMP")),
    Decoder("simplejpeg", "simplejpeg", _simplejpeg_from_bytes, formats=("JPEG", "MPO")),
)


def all_decoders() -> dict[str, Decoder]:
    """Return `DECODERS`, and then the decoders of the recipes."""
    return _Decoders({**DECODERS, **{d.name: d for d in _OF_RECIPES if d.name not in DECODERS}})
