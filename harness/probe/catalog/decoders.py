"""The image decoders. Each is one record, and nothing else needs to know its name.

The suites, `check`, `--data`, the recipes and the advice all follow from `DECODERS`.
The host imports this file too, so import a decoder's library only inside its functions.
"""

from __future__ import annotations

import io
from typing import Any, Callable, Dict, NamedTuple

from ..protocol.failures import Failure, Skip
from .backends import Backend, DecoderCode, Resizer, Runs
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
    # Its recipes, and their lines for decoding at the full scale and at a reduced one.
    backends: tuple[Backend, ...] = ()
    code: DecoderCode | None = None
    reduced_code: DecoderCode | None = None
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


# The reference: every other decoder is compared with it. Its recipes keep PIL's own image, so
# recipes.py has their lines.
PIL = Decoder(
    "pil",
    "PIL",
    _pil_from_bytes,
    pil_reader,
    backends=(
        Backend("pil", Resizer.V1, Runs.QUICK),
        Backend("pil-tuned", Resizer.PIL, Runs.FULL, is_rival=True),
        Backend("pil-draft", Resizer.PIL, Runs.ON_OTHER_IMAGES, reduced=True),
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
        Backend("torchvision", Resizer.V2, Runs.QUICK, is_rival=True, stands_for="torchvision"),
        Backend("torchvision-tuned", Resizer.TORCH, Runs.ON_OTHER_IMAGES, is_rival=True),
    ),
    code=DecoderCode(
        "read_image(str(path), ImageReadMode.RGB)",
        "tensor",
        imports="from torchvision.io import ImageReadMode, read_image",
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
    backends=(Backend("torchcodec", stands_for="torchcodec"),),
    code=DecoderCode(
        "decode_image(path)", "tensor", imports="from torchcodec.decoders import decode_image"
    ),
    calls=r"torchcodec\.",
)
SIMPLEJPEG = Decoder(
    "simplejpeg",
    "simplejpeg",
    _simplejpeg_from_bytes,
    formats=("JPEG", "MPO"),
    package=DecoderPackage("simplejpeg", ("simplejpeg",), ">=1.6", optional=True),
    backends=(
        Backend("simplejpeg"),
        Backend("simplejpeg-tuned", Resizer.TORCH, Runs.QUICK, is_rival=True),
        Backend("simplejpeg-pil", Resizer.PIL, Runs.FULL),
        Backend("simplejpeg-reduced", Resizer.TORCH, Runs.ON_OTHER_IMAGES, reduced=True),
    ),
    code=DecoderCode(
        'simplejpeg.decode_jpeg(open(path, "rb").read())', "RGB array", ("simplejpeg",)
    ),
    reduced_code=DecoderCode(
        "simplejpeg.decode_jpeg(data, min_height=H // k, min_width=W // k)",
        "RGB array",
        ("simplejpeg",),
        header='data = open(path, "rb").read()\nH, W, _, _ = simplejpeg.decode_jpeg_header(data)',
    ),
    calls=r"simplejpeg\.",
)

NO_OPENCV_THREADS = "cv2.setNumThreads(0)  # its threads would fight the DataLoader's workers"
_IMREAD = "cv2.imread(str(path), flag | cv2.IMREAD_IGNORE_ORIENTATION)"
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
        Backend("opencv", Resizer.OPENCV, stands_for="cv2"),
        Backend("opencv-torch", Resizer.TORCH, Runs.FULL),
        Backend("opencv-reduced", Resizer.OPENCV, Runs.ON_OTHER_IMAGES, reduced=True),
    ),
    code=DecoderCode(
        _IMREAD, "BGR array", ("cv2",), NO_OPENCV_THREADS, setup="flag = cv2.IMREAD_COLOR"
    ),
    reduced_code=DecoderCode(
        _IMREAD,
        "BGR array",
        ("cv2",),
        f"from PIL import Image\n{NO_OPENCV_THREADS}",
        setup='flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{k}", cv2.IMREAD_COLOR)',
        header="with Image.open(path) as header:\n    W, H = header.size",
    ),
    # In some releases its functions have no module.
    calls=r"(cv2)?\.im(read|decode)$",
)

# Of recipes that tie, the one of the earlier decoder is advised.
_RECORDS = (PIL, TORCHVISION, TORCHCODEC, SIMPLEJPEG, OPENCV)
DECODERS = _Decoders({decoder.name: decoder for decoder in _RECORDS})
