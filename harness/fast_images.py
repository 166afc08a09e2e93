"""A faster `PIL.Image.open` for data loaders. Copy this one file into your project.

    import fast_images
    fast_images.install()  # or call fast_images.open(path) in place of Image.open(path)

Your transforms, their arguments and their random draws stay as they are. For a colour JPEG:

- `crop` only remembers its box, and only that box is decoded.
- `resize` uses torch's AVX2 kernel. Its pixels are within 2 levels of Pillow's. This is the only
  step that changes pixels, and `install(exact=True)` turns it off.
- After `install`, torchvision's `ToTensor` makes fewer copies.

Everything else is done by PIL, with PIL's result or PIL's error.

It needs Pillow 9 or newer, NumPy and torch. It is faster still with libturbojpeg 3, and
`turbojpeg_path()` tells whether that was found. It comes from imgmatrix, under the MIT licence.
"""

from __future__ import annotations

import ctypes
import functools
import io
import os
import struct
import sys
from typing import TYPE_CHECKING, Any, Callable, Tuple

import numpy as np
import PIL
from PIL import Image, JpegImagePlugin

try:
    import torch
except ImportError:  # Then Pillow resizes.
    torch = None

if TYPE_CHECKING:
    from numpy.typing import NDArray

    # Height x width x 4 bytes: red, green, blue and one unused, as PIL keeps an RGB image.
    # Images share these arrays, so none is changed once it is filled.
    Pixels = NDArray[np.uint8]

# Left, top, right and bottom.
Box = Tuple[int, int, int, int]
Size = Tuple[int, int]

# With fewer pixels than this, there is too little to gain.
_MIN_PIXELS = 128 * 128

_pil_open = getattr(Image.open, "replaces", Image.open)
_installed = False
_exact = False


def open(fp: Any, mode: str = "r", formats: Any = None) -> Image.Image:
    """Open an image as `PIL.Image.open` does."""
    image = _pil_open(fp, mode, formats)
    if type(image) is JpegImagePlugin.JpegImageFile and image.width * image.height >= _MIN_PIXELS:
        image.__class__ = FastJpegFile
        if _installed:
            _patch_torchvision()
    return image


def install(exact: bool = False) -> None:
    """Make `PIL.Image.open` this file's `open`, in the whole process.

    Call it at the top level of a module, so that a DataLoader's spawned workers call it too.
    With `exact`, Pillow resizes, and every pixel is the same as without this file.
    """
    global _pil_open, _installed, _exact
    _exact = exact
    if not _installed:
        # Another library may have wrapped Image.open since this file was imported.
        _pil_open = getattr(Image.open, "replaces", Image.open)
        vars(open)["replaces"] = _pil_open
        Image.open = open
        _installed = True


def turbojpeg_path() -> str | None:
    """Return the libturbojpeg that is in use, or None if Pillow does all the decoding."""
    library = _find_turbojpeg()
    return library.path if library else None


# Images

# The attribute in which PIL keeps an image's pixels.
_CORE = "_im" if isinstance(getattr(Image.Image, "im", None), property) else "im"


class FastImage(Image.Image):  # type: ignore[misc]
    """A PIL image that gets its own pixels only when something asks for them.

    Until then it is *deferred*: it is a box in a source that other images share, and it lacks the
    attribute in which PIL keeps pixels. Any code that reads this attribute, in PIL or elsewhere,
    reaches `__getattr__`, which fills it. From then on, it is an ordinary image.
    """

    _plain_class = Image.Image
    _source: _Source
    _box: Box

    @property
    def _deferred(self) -> bool:
        return _CORE not in self.__dict__

    def _defer(self, source: _Source, box: Box) -> None:
        self._source, self._box = source, box
        self._size = (box[2] - box[0], box[3] - box[1])
        del self.__dict__[_CORE]

    def __getattr__(self, name: str) -> Any:
        if name != _CORE or "_source" not in self.__dict__:
            return object.__getattribute__(self, name)
        core = _as_image(self._pixels()).im.copy()
        return self.__dict__.setdefault(_CORE, core)

    def _pixels(self) -> Pixels:
        """Return the pixels of this RGB image."""
        if self._deferred:
            return self._source.read(self._box)
        pixels = _empty(self.size)
        _as_image(pixels).im.paste(self.im, (0, 0, *self.size))
        return pixels

    def _derive(self, source: _Source, box: Box) -> FastImage:
        """Make a deferred image with this one's `info`."""
        image = self._new(_ONE_PIXEL)
        image._defer(source, box)
        return image

    def _with_pixels(self, pixels: Pixels) -> FastImage:
        return self._derive(_Source(pixels), (0, 0, pixels.shape[1], pixels.shape[0]))

    def _new(self, im: Any) -> FastImage:
        image: FastImage = super()._new(im)
        image.__class__ = FastImage
        return image

    def load(self) -> Any:
        return _LazyPixelAccess(self) if self._deferred else super().load()

    def copy(self) -> Image.Image:
        self.load()
        return self._derive(self._source, self._box) if self._deferred else super().copy()

    __copy__ = copy

    def crop(self, box: Any = None) -> Image.Image:
        if _are_ints(box, 4):
            left, top, right, bottom = box
            if 0 <= left < right <= self.width and 0 <= top < bottom <= self.height:
                self.load()
                if self._deferred:
                    Image._decompression_bomb_check((right - left, bottom - top))
                    x, y = self._box[:2]
                    return self._derive(self._source, (x + left, y + top, x + right, y + bottom))
        return super().crop(box)

    def resize(self, size: Any, *args: Any, **kwargs: Any) -> Image.Image:
        resample = _only_filter(args, kwargs)
        if self.mode == "RGB" and _torch_can_resize(self.size, size, resample):
            self.load()
            return self._with_pixels(resize_pixels(self._pixels(), size, resample))
        return super().resize(size, *args, **kwargs)

    def transpose(self, method: Any) -> Image.Image:
        self.load()
        if self._deferred and isinstance(method, int) and method == Image.FLIP_LEFT_RIGHT:
            words = np.ascontiguousarray(self._pixels()).view(np.uint32)
            return self._with_pixels(words[:, ::-1].copy().view(np.uint8))
        return super().transpose(method)

    def tobytes(self, *args: Any, **kwargs: Any) -> Any:
        self.load()
        image = _as_image(self._pixels()) if self._deferred else super()
        return image.tobytes(*args, **kwargs)

    def _plain(self) -> Image.Image:
        """Return an image of PIL's own class that shares this one's pixels."""
        self.load()
        getattr(self, _CORE)
        image = object.__new__(self._plain_class)
        vars(image).update(vars(self))
        return image

    def __eq__(self, other: object) -> bool:
        if isinstance(other, FastImage):
            other = other._plain()
        return type(other) is self._plain_class and bool(self._plain() == other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A pickle holds PIL's own class, so that it can be read without this file.
        return object.__new__, (self._plain_class,), self.__getstate__()


class FastJpegFile(FastImage, JpegImagePlugin.JpegImageFile):  # type: ignore[misc]
    """A JPEG file whose `load` reads the file and checks it, but may decode it later."""

    _plain_class = JpegImagePlugin.JpegImageFile
    tile: list[Any]
    fp: Any

    def load(self) -> Any:
        # `draft` sets decoderconfig.
        if self.tile and self.mode == "RGB" and not self.decoderconfig:
            self._read()
        return super().load()

    def _read(self) -> None:
        """Become a deferred image. On any trouble, leave the file for PIL to read or to refuse."""
        if self.__dict__[_CORE] is not None:
            return
        try:
            self.fp.seek(0)
            source = _JpegSource(self.fp.read(), self.size)
        except (AttributeError, OSError, ValueError):
            return
        self._defer(source, (0, 0, *self.size))
        # This is how PIL leaves a loaded file.
        self.tile = []
        self.readonly = 0
        if self._exclusive_fp:
            self.fp.close()
        self.fp = None


class _LazyPixelAccess:
    """What `load` returns for a deferred image. Most callers never use it."""

    def __init__(self, image: FastImage) -> None:
        self._image = image

    @functools.cached_property
    def _access(self) -> Any:
        return self._image.im.pixel_access(False)

    def __getitem__(self, xy: Size) -> Any:
        return self._access[xy]

    def __setitem__(self, xy: Size, color: Any) -> None:
        self._access[xy] = color


_ONE_PIXEL = Image.new("RGB", (1, 1)).im


def _empty(size: Size) -> Pixels:
    return np.empty((size[1], size[0], 4), np.uint8)


def _as_image(pixels: Pixels) -> Image.Image:
    """Wrap the pixels in a PIL image. They are copied only if their rows are not adjacent."""
    height, width, _ = pixels.shape
    layout = ("RGB", 4 * width, 1)
    core = Image.core.map_buffer(np.ascontiguousarray(pixels), (width, height), "raw", 0, layout)
    return Image.Image()._new(core)


def _are_ints(values: Any, count: int) -> bool:
    if not isinstance(values, (tuple, list)) or len(values) != count:
        return False
    return all(type(value) is int for value in values)


# Decoding


class _Source:
    """Pixels that several images share."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels

    def read(self, box: Box) -> Pixels:
        left, top, right, bottom = box
        return self._pixels[top:bottom, left:right]


class _JpegSource(_Source):
    """The bytes of a colour JPEG, which are decoded as far as they are read.

    A file that PIL would refuse raises ValueError here, and never later in `read`.
    """

    # How much of the last image was read: 0.5 is half of it, and 2 is all of it twice. A loader
    # treats its images alike, so this predicts whether to decode the next one whole.
    last_share_read = 0.0

    def __init__(self, data: bytes, size: Size) -> None:
        self._data, self._size = data, size
        self._layout = _baseline_layout(data)
        self._decoded: tuple[Box, Pixels] | None = None
        self._share_read = 0.0
        if _JpegSource.last_share_read > 0.95 or not self._cannot_fail():
            self._decoded = self._decode((0, 0, *size))

    def read(self, box: Box) -> Pixels:
        left, top, right, bottom = box
        self._share_read += (right - left) * (bottom - top) / (self._size[0] * self._size[1])
        _JpegSource.last_share_read = self._share_read
        decoded = self._decoded
        if decoded is None:
            decoded = self._decoded = self._decode(box)
        elif not _contains(decoded[0], box):
            # More crops may follow this second one.
            decoded = self._decoded = self._decode((0, 0, *self._size))
        (x, y, _, _), pixels = decoded
        return pixels[top - y : bottom - y, left - x : right - x]

    def _cannot_fail(self) -> bool:
        """Tell whether PIL is sure to decode the file, without decoding it.

        libjpeg refuses a baseline file only for its header, for a marker among its pixel data, or
        because it ends early. Other damage gives wrong pixels, which are the same here and in PIL.
        """
        if self._layout is None or max(self._size) > _LIBJPEG_MAX_SIDE:
            return False
        scan_at = self._layout[1]
        scan = np.frombuffer(self._data, np.uint8, offset=scan_at)
        after_ff = scan[1:][scan[:-1] == 0xFF].tobytes()
        if not after_ff.lstrip(_NO_MARKER_OR_RESTART).startswith(_END_OF_IMAGE[1:]):
            return False
        # Let Pillow judge the header, as that of an image of one pixel.
        _pillow_decode(self._with_size(self._data[:scan_at], (1, 1)) + _END_OF_IMAGE, (1, 1))
        return True

    def _with_size(self, data: bytes, size: Size) -> bytes:
        """Write another size into the header."""
        assert self._layout is not None
        at = self._layout[0]
        return b"".join([data[:at], struct.pack(">HH", size[1], size[0]), data[at + 4 :]])

    def _decode(self, box: Box) -> tuple[Box, Pixels]:
        """Decode at least the box. Return the box that was decoded, and its pixels."""
        width, height = self._size
        if self._layout is None:
            return (0, 0, width, height), _pillow_decode(self._data, self._size)
        # Colour is interpolated between neighbours, so the box needs a margin. libturbojpeg can
        # start only at the left edge of a block.
        left, top, right, bottom = box
        library = _find_turbojpeg()
        if library:
            box = (max(left - 2, 0) // 16 * 16, top, min(right + 2, width), bottom)
            pixels = library.decode(self._data, box)
            if pixels is not None:
                return box, pixels
        # Pillow cannot skip anything, but it stops early if the header says so.
        size = (width, min(bottom + 2, height))
        data = self._data if size == self._size else self._with_size(self._data, size)
        return (0, 0, *size), _pillow_decode(data, size)


_LIBJPEG_MAX_SIDE = 65500
_END_OF_IMAGE = b"\xff\xd9"
_NO_MARKER_OR_RESTART = bytes([0, *range(0xD0, 0xD8)])
_BASELINE_FRAME, _START_OF_SCAN = 0xC0, 0xDA
# Huffman tables, quantization tables, the restart interval, comments and application data.
_OTHER_SEGMENTS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
# The sampling factors of the three components in 4:4:4, 4:2:2 and 4:2:0.
_USUAL_SAMPLING = {b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11"}


def _baseline_layout(data: bytes) -> tuple[int, int] | None:
    """Find where an ordinary baseline JPEG has its size and its pixel data. Others give None."""
    at, size_at = 2, None
    while at + 4 < len(data):
        prefix, marker, length = struct.unpack_from(">BBH", data, at)
        end = at + 2 + length
        if prefix != 0xFF or length < 2 or end >= len(data):
            return None
        if marker == _START_OF_SCAN:
            has_all_components = data[at + 4] == 3
            return (size_at, end) if size_at and has_all_components else None
        if marker == _BASELINE_FRAME and data[at + 11 : end : 3] in _USUAL_SAMPLING:
            size_at = at + 5
        elif marker not in _OTHER_SEGMENTS:
            return None
        at = end
    return None


def _contains(outer: Box, inner: Box) -> bool:
    starts_inside = outer[0] <= inner[0] and outer[1] <= inner[1]
    return starts_inside and inner[2] <= outer[2] and inner[3] <= outer[3]


def _pillow_decode(data: bytes, size: Size) -> Pixels:
    """Let Pillow's decoder write straight into an array. It raises ValueError for a bad file."""
    pixels = _empty(size)
    _as_image(pixels).frombytes(data, "jpeg", "RGB", "")
    return pixels


class _Region(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("x", "y", "width", "height"))


class _TurboJpeg:
    """The calls of libturbojpeg 3 that decode a part of an image."""

    _INIT_DECOMPRESS, _FORMAT_RGBX = 1, 2

    def __init__(self, path: str) -> None:
        self.path = path
        self._c = c = ctypes.CDLL(path)
        pointer, number = ctypes.c_void_p, ctypes.c_int
        handle_and_file = [pointer, ctypes.c_char_p, ctypes.c_size_t]
        c.tj3Init.restype = pointer
        c.tj3DecompressHeader.argtypes = handle_and_file
        c.tj3SetCroppingRegion.argtypes = [pointer, _Region]
        c.tj3Decompress8.argtypes = [*handle_and_file, pointer, number, number]
        c.tj3Destroy.argtypes = [pointer]

    def decode(self, data: bytes, box: Box) -> Pixels | None:
        """Decode the box. Return None after any error or warning."""
        left, top, right, bottom = box
        region = _Region(left, top, right - left, bottom - top)
        pixels = _empty((region.width, region.height))
        c, output = self._c, pixels.ctypes.data
        # A handle for each call is cheap, and is safe with threads and forks.
        handle = c.tj3Init(self._INIT_DECOMPRESS)
        try:
            failed = (
                c.tj3DecompressHeader(handle, data, len(data))
                or c.tj3SetCroppingRegion(handle, region)
                or c.tj3Decompress8(handle, data, len(data), output, 0, self._FORMAT_RGBX)
            )
        finally:
            c.tj3Destroy(handle)
        return None if failed else pixels

    def decodes_as_pillow(self) -> bool:
        """Compare the two on one file. They differ if Pillow was built with IJG's libjpeg."""
        file = io.BytesIO()
        _noise((32, 32)).save(file, "JPEG")
        ours = self.decode(file.getvalue(), (0, 0, 32, 32))
        pillows = _pillow_decode(file.getvalue(), (32, 32))
        return ours is not None and np.array_equal(ours[..., :3], pillows[..., :3])


@functools.lru_cache(maxsize=None)
def _find_turbojpeg() -> _TurboJpeg | None:
    name = "libturbojpeg.so.0"
    beside_this_file = os.path.join(os.path.dirname(os.path.abspath(__file__)), name)
    paths = [beside_this_file, os.path.join(sys.prefix, "lib", name), name]
    if "FAST_IMAGES_TURBOJPEG" in os.environ:
        paths = [os.environ["FAST_IMAGES_TURBOJPEG"]]
    for path in paths:
        try:
            library = _TurboJpeg(path)
        except (OSError, AttributeError):  # It is missing, or older than version 3.
            continue
        if library.decodes_as_pillow():
            return library
    return None


def _noise(size: Size) -> Image.Image:
    """Make a test image, with no draw from the generators that the user has seeded."""
    return Image.frombytes("RGB", size, np.random.RandomState(0).bytes(3 * size[0] * size[1]))


# Resizing

_TORCH_FILTERS = {Image.BILINEAR: "bilinear", Image.BICUBIC: "bicubic"}


def resize_pixels(pixels: Pixels, size: Size, resample: int) -> Pixels:
    """Resize with torch. This is the one step whose result may differ from Pillow's."""
    height, width, _ = pixels.shape
    # torch's fast kernel wants adjacent rows. NumPy makes that copy, since torch would use its
    # thread pool, which can hang after a fork.
    batch = torch.from_numpy(np.ascontiguousarray(pixels)[None].transpose(0, 3, 1, 2))
    passes = [(size[1], size[0])]
    # Values are rounded and clipped between the two directions, so their order must be Pillow's.
    if height - size[1] > max(0, 2 * (width - size[0])) and _pillow_may_resize_height_first():
        passes.insert(0, (size[1], width))
    for shape in passes:
        batch = torch.nn.functional.interpolate(
            batch, shape, mode=_TORCH_FILTERS[resample], antialias=True
        )
    resized: Pixels = batch.numpy()[0].transpose(1, 2, 0)
    return resized


def _only_filter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return the filter among the arguments of `resize`, or None if they ask for more."""
    given = {**dict(zip(("resample", "box", "reducing_gap", "too many"), args)), **kwargs}
    resample = given.pop("resample", Image.BICUBIC)
    return None if given else resample


def _torch_can_resize(old: Size, new: Any, resample: Any) -> bool:
    if _exact or not _torch_is_fastest() or not _are_ints(new, 2) or tuple(new) == old:
        return False
    if not isinstance(resample, int) or resample not in _TORCH_FILTERS:
        return False
    # torch's weights have 16 bits. They are too coarse to shrink an image much further.
    return min(*old, *new) >= 16 and old[0] <= 32 * new[0] and old[1] <= 32 * new[1]


@functools.lru_cache(maxsize=None)
def _torch_is_fastest() -> bool:
    """Pillow-SIMD has the same kernel. torch has it from 2.1, and only for CPUs with AVX2."""
    if torch is None or ".post" in PIL.__version__:
        return False
    capability = getattr(getattr(torch.backends, "cpu", None), "get_cpu_capability", None)
    return capability is not None and capability() in ("AVX2", "AVX512")


@functools.lru_cache(maxsize=None)
def _pillow_may_resize_height_first() -> bool:
    """Pillow 13 does, where the height shrinks by more than twice as much as the width."""
    image = _noise((10, 20))
    return bool(image.resize((8, 8)) == image.resize((10, 8)).resize((8, 8)))


# torchvision


def _patch_torchvision() -> None:
    """Replace torchvision's `to_tensor`, if the program has imported it."""
    functional = sys.modules.get("torchvision.transforms.functional")
    if hasattr(functional, "to_tensor") and not hasattr(functional.to_tensor, "replaces"):
        functional.to_tensor = _faster_to_tensor(functional.to_tensor)


def _faster_to_tensor(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def to_tensor(pic: Any) -> Any:
        if not isinstance(pic, FastImage) or pic.mode != "RGB" or 0 in pic.size:
            return original(pic)
        pic.load()
        words = np.ascontiguousarray(pic._pixels()).view("<u4")[..., 0]
        planes = np.empty((3, *words.shape), np.uint8)
        planes[0], planes[1], planes[2] = words, words >> 8, words >> 16
        return torch.from_numpy(planes).to(torch.get_default_dtype()).div_(255)

    vars(to_tensor)["replaces"] = original
    return to_tensor
