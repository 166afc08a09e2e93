"""The image decoders. Each is one record, with a file in recipe_files/ for each of its recipes.

The suites, `check`, `--data`, the recipes and the advice all follow from `DECODERS`.
The host imports this file too, so import a decoder's library only inside its functions.
"""

from __future__ import annotations

import io
from typing import Any, Callable, Dict, NamedTuple

from ..protocol.failures import Failure, Skip
from .backends import TRAIN, Backend, Runs
from .libraries import DecoderPackage, require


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
    package: DecoderPackage | None = None
    needs_torch: bool = False
    # Its recipes.
    backends: tuple[Backend, ...] = ()
    # Matches the `module.function` of each call that counts as decoding in a loader's profile.
    calls: str = ""

    @property
    def is_optional(self) -> bool:
        return self.package is not None and self.package.optional

    @property
    def requirements(self) -> tuple[str, ...]:
        return (self.package.requirement,) if self.package else ()


class _Decoders(Dict[str, Decoder]):
    def __missing__(self, name: str) -> Decoder:
        from difflib import get_close_matches

        (nearest,) = get_close_matches(name, self, 1, 0)
        raise Failure(f"unknown decoder '{name}'. Did you mean '{nearest}'?")


def required_decoders() -> list[Decoder]:
    """List the decoders that every cell can have. `transforms` and `shards` have their cases."""
    return [decoder for decoder in DECODERS.values() if not decoder.is_optional]


def recipe_packages() -> list[DecoderPackage]:
    """List the packages of the recipes. Their order is a part of a lock's keys."""
    with_recipes = [decoder for decoder in DECODERS.values() if decoder.backends]
    packages = {decoder.package for decoder in with_recipes if decoder.package}
    return sorted(packages, key=lambda package: package.module)


def bytes_reader(decoder: Decoder) -> Callable[[bytes], Any]:
    """Return a function that decodes the bytes of a file."""
    if decoder.package:
        decoder.package.require()
    return decoder.from_bytes()


def file_reader(decoder: Decoder) -> Callable[[str], Any]:
    """Return a function that decodes the file at a path."""
    if decoder.from_file:
        return decoder.from_file()
    decode = bytes_reader(decoder)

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
    decoders = require("torchcodec").decoders
    if not hasattr(decoders, "decode_image"):
        raise Skip("TorchCodec decodes images only from 0.16")
    decode: Callable[[bytes], Any] = decoders.decode_image
    return decode


def _opencv_from_bytes() -> Callable[[bytes], Any]:
    cv2, numpy = require("cv2"), require("numpy")
    cv2.setNumThreads(0)

    def decode(data: bytes) -> Any:
        image = cv2.imdecode(numpy.frombuffer(data, numpy.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise OSError("cv2.imdecode returned None")
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    return decode


def _simplejpeg_from_bytes() -> Callable[[bytes], Any]:
    decode: Callable[[bytes], Any] = require("simplejpeg").decode_jpeg
    return decode


# From here on, torchvision has v2 with `ToDtype(scale=)`, and its torch resizes uint8 quickly.
_UINT8 = (0, 16)


def _with_v2(name: str, title: str, runs: Runs = Runs.DEFAULT) -> Backend:
    description = f"{title} decodes, and v2 transforms work on uint8"
    return Backend(name, description, runs, torchvision=_UINT8)


def _tuned(name: str, decoder: str, resizer: str, runs: Runs) -> Backend:
    description = f"{decoder} decodes, {resizer} resizes uint8, and NumPy normalizes"
    return Backend(name, description, runs, True, _UINT8 if resizer == "torch" else (0, 0))


# The reference: every other decoder is compared with it.
PIL = Decoder(
    "pil",
    "PIL",
    _pil_from_bytes,
    pil_reader,
    backends=(
        Backend("pil", "PIL decodes, and the v1 transforms work on its image", Runs.QUICK),
        Backend("fast-images", "fast_images speeds up the code of the recipe pil", Runs.QUICK),
        Backend(
            "fast-images-tuned",
            "fast_images decodes the box, torch resizes uint8, and NumPy normalizes",
            Runs.QUICK,
            is_tuned=True,
            torchvision=_UINT8,
            tasks=(TRAIN,),
        ),
        _tuned("pil-tuned", "PIL", "PIL", Runs.FULL),
        _tuned("pil-draft", "PIL, at a reduced scale,", "PIL", Runs.ON_OTHER_IMAGES),
    ),
    calls=r"PIL\.(Image\.open|ImageFile\.load|\w+ImagePlugin\.load)$",
)
TORCHVISION = Decoder(
    "torchvision",
    "torchvision",
    _torchvision_from_bytes,
    _torchvision_from_file,
    formats=("JPEG", "MPO", "PNG"),
    needs_torch=True,
    backends=(
        _with_v2("torchvision", "torchvision", Runs.QUICK),
        _tuned("torchvision-tuned", "torchvision", "torch", Runs.ON_OTHER_IMAGES),
    ),
    calls=r"torchvision\.io\.image\.(decode_\w+|read_image)$",
)
TORCHCODEC = Decoder(
    "torchcodec",
    "TorchCodec",
    _torchcodec_from_bytes,
    formats=("JPEG", "MPO", "PNG", "WEBP", "GIF", "AVIF"),
    package=DecoderPackage(
        "torchcodec", ("torchcodec",), ">=0.16", optional=True, pypi_torch="2.11"
    ),
    needs_torch=True,
    backends=(_with_v2("torchcodec", "TorchCodec"),),
    calls=r"torchcodec\.",
)
SIMPLEJPEG = Decoder(
    "simplejpeg",
    "simplejpeg",
    _simplejpeg_from_bytes,
    formats=("JPEG", "MPO"),
    package=DecoderPackage("simplejpeg", ("simplejpeg",), ">=1.6", optional=True),
    backends=(
        _with_v2("simplejpeg", "simplejpeg"),
        _tuned("simplejpeg-tuned", "simplejpeg", "torch", Runs.QUICK),
        _tuned("simplejpeg-pil", "simplejpeg", "PIL", Runs.FULL),
        _tuned(
            "simplejpeg-reduced", "simplejpeg, at a reduced scale,", "torch", Runs.ON_OTHER_IMAGES
        ),
    ),
    calls=r"simplejpeg\.",
)

_OPENCV_NAMES = (
    "opencv-python-headless",
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
OPENCV = Decoder(
    "opencv",
    "OpenCV",
    _opencv_from_bytes,
    formats=("JPEG", "MPO", "PNG", "WEBP", "BMP"),
    package=DecoderPackage("cv2", _OPENCV_NAMES, optional=True),
    backends=(
        _tuned("opencv", "OpenCV", "OpenCV", Runs.DEFAULT),
        _tuned("opencv-torch", "OpenCV", "torch", Runs.FULL),
        _tuned("opencv-reduced", "OpenCV, at a reduced scale,", "OpenCV", Runs.ON_OTHER_IMAGES),
    ),
    # In some releases its functions have no module.
    calls=r"(cv2)?\.im(read|decode)$",
)

# Of recipes that tie, the one of the earlier decoder is advised.
_RECORDS = (PIL, TORCHVISION, TORCHCODEC, SIMPLEJPEG, OPENCV)
DECODERS = _Decoders({decoder.name: decoder for decoder in _RECORDS})
