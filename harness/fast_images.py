"""A faster `PIL.Image.open` for data loaders. Copy this one file into your project.

    import fast_images
    fast_images.install()  # or call fast_images.open(path) in place of Image.open(path)

Your transforms, their arguments and their random draws stay as they are. For a colour JPEG:

- `crop` decodes only its box. Several crops share one decode.
- `resize` uses torch's AVX2 kernel. Its pixels are within 2 levels of Pillow's. This is the only
  step that changes pixels, and `install(exact=True)` turns it off.

`install` also speeds up three steps of torchvision.transforms, with the same bits: `ToTensor`, a
`Normalize` that follows it in a `Compose`, and the hue of `ColorJitter`.

Everything else is done by PIL, with PIL's result or PIL's error.

It needs Pillow 9 or newer, NumPy and torch. It is faster still with libturbojpeg 3, and
`turbojpeg_path()` tells whether that was found. `imgmatrix export --fast-images` puts the library
beside this file, which comes from imgmatrix under the MIT licence.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import io
import os
import re
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Tuple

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
    RgbxArray = NDArray[np.uint8]

# Left, top, right and bottom.
CropBox = Tuple[int, int, int, int]
ImageSize = Tuple[int, int]

# With fewer pixels than this, there is too little to gain.
_MIN_PIXELS = 128 * 128
_INTEGER_TYPES = {int, np.int32, np.int64}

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
        _keep_picklable(_pil_open, "_pil_open")
        _installed = True


def read_crop(path: str | Path, choose_box: Callable[[int, int], CropBox]) -> RgbxArray:
    """Return a box of an image as an array, for code that needs no PIL image.

    `choose_box` gets the width and the height. The array has four channels, of which RGB are used.
    """
    with io.FileIO(path) as file:
        jpeg = _sound_baseline(file.read())
    box = None
    if jpeg is not None:
        Image._decompression_bomb_check(jpeg.size)
        box = choose_box(*jpeg.size)
        if _is_inside(box, jpeg.size):
            return jpeg.decode(box)
    with _pil_open(path) as image:
        return _pixels_of(image.convert("RGB").crop(box or choose_box(*image.size)))


def turbojpeg_path() -> str | None:
    """Return the libturbojpeg that is in use, or None if Pillow does all the decoding."""
    library = _find_turbojpeg()
    return library.path if library else None


def _keep_picklable(replaced: Any, name: str) -> None:
    """Give a replaced function a name in this file, since pickle finds functions by their names.

    A dataset may hold the function from before `install`, and be sent to a spawned worker.
    """
    replaced.__module__, replaced.__qualname__ = __name__, name
    globals()[name] = replaced


# Images

# The attribute in which PIL keeps an image's pixels.
_CORE = "_im" if isinstance(getattr(Image.Image, "im", None), property) else "im"


class _EqualToPilsClass(type(JpegImagePlugin.JpegImageFile)):  # type: ignore[misc]
    """Programs look things up by `type(image)`, as torchvision does with a dict of fill colours."""

    _plain_class: type
    # ABCMeta caches its answers in a set, which would mix up the two equal classes.
    __instancecheck__ = type.__instancecheck__

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._plain_class

    def __hash__(cls) -> int:
        return hash(cls._plain_class)


class FastImage(Image.Image, metaclass=_EqualToPilsClass):  # type: ignore[misc]
    """A PIL image that gets pixels of its own only when something asks for them.

    Until then it has a `_source`, which its copies share. Any code that reads PIL's attribute for
    the pixels reaches `_get_core`, which fills it. From then on, this is an ordinary image.
    """

    _plain_class: type = Image.Image
    _source: _Source | None = None

    def _get_core(self) -> Any:
        source = self._source
        if source is not None:
            self._set_core(_as_core(source.read()).copy())
        return self.__dict__[_CORE]

    def _set_core(self, core: Any) -> None:
        self.__dict__[_CORE] = core
        self._source = None

    def _with_source(self, source: _Source) -> FastImage:
        """Make an RGB image that has this one's `info`."""
        image = self._new(_ONE_PIXEL)
        image._source, image._size = source, source.size
        return image

    def _new(self, im: Any) -> FastImage:
        image: FastImage = super()._new(im)
        image.__class__ = FastImage
        return image

    def load(self) -> Any:
        return _LazyPixelAccess(self) if self._source else super().load()

    def copy(self) -> Image.Image:
        self.load()
        source = self._source
        return self._with_source(source) if source else super().copy()

    __copy__ = copy

    def crop(self, box: Any = None) -> Image.Image:
        if _is_inside(box, self.size):
            self.load()
            source = self._source
            if source:
                left, top, right, bottom = map(int, box)
                Image._decompression_bomb_check((right - left, bottom - top))
                return self._with_source(_Source(source.crop((left, top, right, bottom))))
        return super().crop(box)

    def resize(
        self, size: Any, resample: Any = Image.BICUBIC, box: Any = None, reducing_gap: Any = None
    ) -> Image.Image:
        is_plain = self.mode == "RGB" and box is None and reducing_gap is None
        if is_plain and _torch_can_resize(self.size, size, resample):
            pixels = resize_pixels(_pixels_of(self), (int(size[0]), int(size[1])), resample)
            return self._with_source(_Source(pixels))
        source = self._source
        if source:  # Pillow can read the shared pixels, with no copy of them.
            return self._new(_as_image(source.read()).resize(size, resample, box, reducing_gap).im)
        return super().resize(size, resample, box, reducing_gap)

    def transpose(self, method: Any) -> Image.Image:
        self.load()
        if self._source and isinstance(method, int) and method == Image.FLIP_LEFT_RIGHT:
            flipped = _pixels_of(self).view(np.uint32)[:, ::-1].copy()
            return self._with_source(_Source(flipped.view(np.uint8)))
        return super().transpose(method)

    def tobytes(self, *args: Any, **kwargs: Any) -> Any:
        self.load()
        if self._source:
            return _as_image(_pixels_of(self)).tobytes(*args, **kwargs)
        return super().tobytes(*args, **kwargs)

    @property
    def __class__(self) -> type:
        # PIL's `==` and `repr` read this.
        return self._plain_class

    @__class__.setter
    def __class__(self, other: type) -> None:
        # fastai casts images in this way. The other class knows nothing of a source.
        self._get_core()
        vars(object)["__class__"].__set__(self, other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A pickle holds PIL's own class, so that it can be read without this file.
        return object.__new__, (self._plain_class,), self.__getstate__()


setattr(FastImage, _CORE, property(FastImage._get_core, FastImage._set_core))


class FastJpegFile(FastImage, JpegImagePlugin.JpegImageFile):  # type: ignore[misc]
    """A JPEG file whose `load` reads the file and checks it, but may decode it later."""

    _plain_class = JpegImagePlugin.JpegImageFile
    tile: list[Any]
    fp: Any

    def load(self) -> Any:
        # The tile says what is left to decode, and `draft` sets decoderconfig.
        if self.tile == [("jpeg", (0, 0, *self.size), 0, ("RGB", ""))] and not self.decoderconfig:
            self._read()
        return super().load()

    def _read(self) -> None:
        """Give the image its source. On any trouble, leave the file for PIL to read or refuse."""
        if self._get_core() is not None:  # PIL has tried already.
            return
        try:
            self.fp.seek(0)
            self._source = _JpegSource(self.fp.read(), self.size)
        except (AttributeError, OSError, TypeError, ValueError):
            return
        # This is how PIL leaves a loaded file.
        self.tile = []
        self.readonly = 0
        if self._exclusive_fp:
            self.fp.close()
        self.fp = None


class _LazyPixelAccess:
    """What `load` returns for an image that has a source. Most callers never use it."""

    def __init__(self, image: FastImage) -> None:
        self._image = image

    @functools.cached_property
    def _access(self) -> Any:
        return self._image.im.pixel_access(False)

    def __getitem__(self, xy: ImageSize) -> Any:
        return self._access[xy]

    def __setitem__(self, xy: ImageSize, color: Any) -> None:
        self._access[xy] = color


_ONE_PIXEL = Image.new("RGB", (1, 1)).im


def _empty(size: ImageSize) -> RgbxArray:
    return np.empty((size[1], size[0], 4), np.uint8)


def _as_core(pixels: RgbxArray) -> Any:
    """Let PIL's C code work on the array, with no copy."""
    height, width, _ = pixels.shape
    return Image.core.map_buffer(pixels, (width, height), "raw", 0, ("RGB", 4 * width, 1))


def _as_image(pixels: RgbxArray) -> Image.Image:
    return Image.Image()._new(_as_core(pixels))


def _pixels_of(image: Image.Image) -> RgbxArray:
    """Return the pixels of any RGB image."""
    image.load()
    source = image._source if isinstance(image, FastImage) else None
    if source:
        return source.read()
    pixels = _empty(image.size)
    _as_core(pixels).paste(image.im, (0, 0, *image.size))
    return pixels


def _is_inside(box: Any, size: ImageSize) -> bool:
    if not _are_ints(box, 4):
        return False
    left, top, right, bottom = box
    return bool(0 <= left < right <= size[0] and 0 <= top < bottom <= size[1])


def _are_ints(values: Any, count: int) -> bool:
    if not isinstance(values, (tuple, list)) or len(values) != count:
        return False
    return _INTEGER_TYPES.issuperset(map(type, values))


# Decoding


class _Source:
    """Pixels that several images share."""

    def __init__(self, pixels: RgbxArray) -> None:
        self._pixels = pixels
        self.size = (pixels.shape[1], pixels.shape[0])

    def read(self) -> RgbxArray:
        return self._pixels

    def crop(self, box: CropBox) -> RgbxArray:
        left, top, right, bottom = box
        return self.read()[top:bottom, left:right].copy()


class _JpegSource(_Source):
    """A colour JPEG. If PIL would refuse it, ValueError is raised here, and never later."""

    # Waiting to decode pays only if one crop is all that is read. A loader treats its images
    # alike, so the last image tells. This changes the speed, and never the pixels.
    last_had_one_crop = False

    def __init__(self, data: bytes, size: ImageSize) -> None:
        self.size = size
        self._was_read = False
        jpeg = _sound_baseline(data) if _JpegSource.last_had_one_crop else None
        self._waiting = jpeg if jpeg and jpeg.size == size else None
        _JpegSource.last_had_one_crop = False
        if self._waiting is None:
            self._pixels = _pillow_decode(data, size)

    def read(self) -> RgbxArray:
        self._was_read, _JpegSource.last_had_one_crop = True, False
        jpeg = self._waiting
        if jpeg is not None:
            self._pixels, self._waiting = _pillow_decode(jpeg.data, self.size), None
        return self._pixels

    def crop(self, box: CropBox) -> RgbxArray:
        jpeg, is_first = self._waiting, not self._was_read
        pixels = jpeg.decode(box) if jpeg and is_first else super().crop(box)
        self._was_read, _JpegSource.last_had_one_crop = True, is_first
        return pixels


class _Baseline(NamedTuple):
    """An ordinary JPEG, of which a part can be decoded."""

    data: bytes
    size: ImageSize
    # Where the header has the height and the width.
    size_at: int

    def decode(self, box: CropBox) -> RgbxArray:
        # Colour is interpolated between neighbours, so the box needs a margin of 2 pixels.
        left, top, right, bottom = box
        width, height = self.size
        library = _find_turbojpeg()
        if library:
            start = max(left - 2, 0) // 16 * 16  # It must be the edge of a block.
            pixels = library.decode(self.data, (start, top, min(right + 2, width), bottom))
            if pixels is not None:
                return pixels[:, left - start : right - start].copy()
        # Pillow cannot skip anything, but it stops early if the header says so.
        size = (width, min(bottom + 2, height))
        pixels = _pillow_decode(_with_size(self.data, self.size_at, size), size)
        return pixels[top:bottom, left:right].copy()


_LIBJPEG_MAX_SIDE = 65500
_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
# In pixel data, FF 00 is the byte FF, and FF D0 to FF D7 are restart points.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
_BASELINE_FRAME, _START_OF_SCAN = 0xC0, 0xDA
# Huffman tables, quantization tables, the restart interval, comments and application data.
_OTHER_SEGMENTS = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
# The sampling factors of the three components in 4:4:4, 4:2:2 and 4:2:0.
_USUAL_SAMPLING = {b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11"}


def _sound_baseline(data: bytes) -> _Baseline | None:
    """Return the file if it is an ordinary JPEG that PIL is sure to decode.

    libjpeg refuses such a file only for its header, for a marker among its pixel data, or because
    it ends early. Other damage gives wrong pixels, which are the same here and in PIL.
    """
    layout = _baseline_layout(data)
    if layout is None:
        return None
    size_at, scan_at = layout
    height, width = struct.unpack_from(">HH", data, size_at)
    if not (0 < height <= _LIBJPEG_MAX_SIDE and 0 < width <= _LIBJPEG_MAX_SIDE):
        return None
    marker = _MARKER.search(data, scan_at)
    if marker is None or marker.group() != _END_OF_IMAGE:
        return None
    if not _pillow_accepts(_with_size(data[:scan_at], size_at, (1, 1))):
        return None
    return _Baseline(data, (width, height), size_at)


def _baseline_layout(data: bytes) -> tuple[int, int] | None:
    """Find where an ordinary baseline JPEG has its size and its pixel data. Others give None."""
    if not data.startswith(_START_OF_IMAGE):
        return None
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


@functools.lru_cache(maxsize=8)
def _pillow_accepts(header_of_one_pixel: bytes) -> bool:
    """Let Pillow judge a header. The files of one data set often share theirs."""
    try:
        _pillow_decode(header_of_one_pixel + _END_OF_IMAGE, (1, 1))
    except ValueError:
        return False
    return True


def _with_size(data: bytes, at: int, size: ImageSize) -> bytes:
    return b"".join([data[:at], struct.pack(">HH", size[1], size[0]), data[at + 4 :]])


def _pillow_decode(data: bytes, size: ImageSize) -> RgbxArray:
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
        handle_and_file: list[Any] = [pointer, ctypes.c_char_p, ctypes.c_size_t]
        c.tj3Init.restype = pointer
        c.tj3DecompressHeader.argtypes = handle_and_file
        c.tj3SetCroppingRegion.argtypes = [pointer, _Region]
        c.tj3Decompress8.argtypes = [*handle_and_file, pointer, number, number]
        c.tj3Destroy.argtypes = [pointer]

    def decode(self, data: bytes, box: CropBox) -> RgbxArray | None:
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
        _as_image(_noise((32, 32))).save(file, "JPEG")
        ours = self.decode(file.getvalue(), (0, 0, 32, 32))
        pillows = _pillow_decode(file.getvalue(), (32, 32))
        return ours is not None and np.array_equal(ours[..., :3], pillows[..., :3])


@functools.lru_cache(maxsize=None)
def _find_turbojpeg() -> _TurboJpeg | None:
    name = "libturbojpeg.so.0"
    paths = [str(Path(__file__).absolute().with_name(name)), f"{sys.prefix}/lib/{name}", name]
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


def _noise(size: ImageSize) -> RgbxArray:
    """Make test pixels, with no draw from the generators that the user has seeded."""
    return np.random.RandomState(0).randint(256, size=(size[1], size[0], 4), dtype=np.uint8)


# Resizing

_TORCH_FILTERS = {Image.BILINEAR: "bilinear", Image.BICUBIC: "bicubic"}


def resize_pixels(pixels: RgbxArray, size: ImageSize, resample: int) -> RgbxArray:
    """Resize with torch. This is the one step whose result may differ from Pillow's."""
    height, width, _ = pixels.shape
    batch = torch.from_numpy(pixels[None].transpose(0, 3, 1, 2))
    passes = [(size[1], size[0])]
    # Values are rounded and clipped between the two directions, so their order must be Pillow's.
    is_height_first = height - size[1] > max(0, 2 * (width - size[0]))
    # No pass may keep the size. torch would copy in its thread pool, which hangs after a fork.
    if is_height_first and width != size[0] and _pillow_may_resize_height_first():
        passes.insert(0, (size[1], width))
    for shape in passes:
        batch = torch.nn.functional.interpolate(
            batch, shape, mode=_TORCH_FILTERS[resample], antialias=True
        )
    return np.ascontiguousarray(batch.numpy()[0].transpose(1, 2, 0))


def _torch_can_resize(old: ImageSize, new: Any, resample: Any) -> bool:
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
    image = _as_image(_noise((10, 20)))
    return bool(image.resize((8, 8)) == image.resize((10, 8)).resize((8, 8)))


# torchvision. NumPy does the arithmetic, with the same results.

_CHANNEL_MASKS = np.array([[0xFF], [0xFF00], [0xFF0000]], np.int32)
_CHANNEL_MAXIMA = _CHANNEL_MASKS.astype(np.float32)


def _patch_torchvision() -> None:
    """Replace three functions of torchvision, once the program has imported it."""
    transforms: Any = sys.modules.get("torchvision.transforms")
    if not hasattr(transforms, "Compose") or hasattr(transforms, "has_fast_images"):
        return
    transforms.has_fast_images = True
    functional = transforms.functional
    functional.to_tensor = _faster_to_tensor(functional.to_tensor)
    _keep_picklable(functional.to_tensor.__wrapped__, "_torchvisions_to_tensor")
    functional.F_pil.adjust_hue = _faster_adjust_hue(functional.F_pil.adjust_hue)
    # Another library may have changed Compose already.
    if transforms.Compose.__call__.__code__.co_filename == transforms.transforms.__file__:
        transforms.Compose.__call__ = _faster_compose(transforms)


def _torchvisions_to_tensor(pic: Any) -> Any:
    """What a new worker finds under this name, until it has opened an image."""
    return importlib.import_module("torchvision.transforms.functional").to_tensor(pic)


def _is_rgb(image: object) -> bool:
    return isinstance(image, Image.Image) and image.mode == "RGB" and 0 not in image.size


def _can_convert(image: object) -> bool:
    return _is_rgb(image) and bool(torch.get_default_dtype() == torch.float32)


def _to_tensor(image: Image.Image, statistics: Any = None) -> Any:
    """Do torchvision's arithmetic in one array. `statistics` are a Normalize's mean and std."""
    # With one integer for each pixel, a mask picks out a channel.
    words = _pixels_of(image).view("<i4").reshape(-1)
    integers = (words & _CHANNEL_MASKS).reshape(-1)
    floats = integers.view(np.float32)
    floats[...] = integers
    planes = floats.reshape(3, -1)
    planes /= _CHANNEL_MAXIMA
    if statistics is not None:
        planes -= statistics[0]
        planes /= statistics[1]
    return torch.from_numpy(planes.reshape(3, image.height, image.width))


def _faster_to_tensor(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def to_tensor(pic: Any) -> Any:
        return _to_tensor(pic) if _can_convert(pic) else original(pic)

    return to_tensor


def _faster_compose(transforms: Any) -> Callable[..., Any]:
    """Do a ToTensor and the Normalize after it as one step."""

    def is_to_tensor(step: object) -> bool:
        is_timms = type(step).__name__ == "MaybeToTensor" and isinstance(step, transforms.ToTensor)
        return type(step) is transforms.ToTensor or is_timms

    @functools.wraps(transforms.Compose.__call__)
    def __call__(self: Any, img: Any) -> Any:
        steps = list(self.transforms)
        while steps:
            step = steps.pop(0)
            if steps and type(steps[0]) is transforms.Normalize and is_to_tensor(step):
                statistics = _usual_statistics(steps[0])
                if statistics is not None and _can_convert(img):
                    img = _to_tensor(img, statistics)
                    del steps[0]
                    continue
            img = step(img)
        return img

    return __call__


def _usual_statistics(normalize: Any) -> Any:
    """Return a Normalize's mean and std as columns, or None if it has to do its work itself."""
    if normalize._forward_hooks or normalize._forward_pre_hooks:
        return None
    try:
        statistics = np.array([np.asarray(normalize.mean), np.asarray(normalize.std)], np.float32)
    except (RuntimeError, TypeError, ValueError):
        return None
    is_usual = statistics.shape == (2, 3) and 0 not in statistics[1].tolist()
    return statistics[..., None] if is_usual else None


def _faster_adjust_hue(original: Callable[..., Any]) -> Callable[..., Any]:
    """Go to HSV and back with tables, where Pillow makes several divisions for each pixel."""

    @functools.lru_cache(maxsize=None)
    def agrees() -> bool:
        """All colours agree in the releases so far. This notices one that changes its rule."""
        pixels = _noise((64, 64))
        return bool(original(_as_image(pixels), 0.1) == _as_image(_turn_hue(pixels, 0.1)))

    @functools.wraps(original)
    def adjust_hue(img: Any, hue_factor: float) -> Any:
        is_usual = _is_rgb(img) and type(hue_factor) is float and -0.5 <= hue_factor <= 0.5
        if not is_usual or img.width * img.height < 64 * 64 or not agrees():
            return original(img, hue_factor)
        # Like the original, it keeps no `info`.
        return FastImage()._with_source(_Source(_turn_hue(_pixels_of(img), hue_factor)))

    return adjust_hue


def _turn_hue(pixels: RgbxArray, turn: float) -> RgbxArray:
    hues, saturations, shares = _hsv_tables()
    words = pixels.view("<i4")[..., 0]
    red, green, blue = words & 255, (words >> 8) & 255, (words >> 16) & 255
    most = np.maximum(np.maximum(red, green), blue)
    least = np.minimum(np.minimum(red, green), blue)
    hue = hues.take((red - green + 255) * 511 + (green - blue + 255))
    hue += np.uint8(int(turn * 255) % 256)
    colour = saturations.take(most * 256 + least).astype(np.intp) * 256 + hue
    value = most.astype(np.float32)
    turned = np.full_like(pixels, 255)
    for channel, share in enumerate(shares):
        turned[..., channel] = np.rint(share.take(colour) * value)
    return turned


@functools.lru_cache(maxsize=None)
def _hsv_tables() -> tuple[Any, Any, list[Any]]:
    """Return the hue by (red - green, green - blue), the saturation by the largest and smallest
    channel, and each channel's share of the largest by (saturation, hue).
    """

    def pillows_hsv(*channels: Any) -> Any:
        return np.asarray(Image.fromarray(np.dstack(channels).astype(np.uint8)).convert("HSV"))

    red_above, blue_below = np.indices((511, 511)) - 255
    green = np.maximum(np.maximum(-red_above, blue_below), 0)
    hues = pillows_hsv(green + red_above, green, green - blue_below)[..., 0].copy()
    most, least = np.indices((256, 256))
    saturations = pillows_hsv(most, least, least)[..., 1].copy()
    saturation, hue = np.indices((256, 256)) / 255
    sixths = [(start + 6 * hue) % 6 for start in (5, 3, 1)]
    shares = [1 - saturation * np.minimum(k, 4 - k).clip(0, 1) for k in sixths]
    return hues, saturations, [share.astype(np.float32) for share in shares]
