"""Find out which libraries this interpreter really loads, from the loaded files themselves.

- The owner of `PIL` is the distribution whose RECORD has the hash of the loaded `_imaging`.
- A libjpeg is the file to which the dynamic linker bound `jpeg_CreateDecompress`.
- SSE4 and AVX2 are read from the machine code of the resize functions.
- OpenMP and BLAS are found among the libraries that are mapped into memory.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import io
import os
import platform
import re
from importlib import metadata
from typing import Any, Callable, Collection

from ...platforms import simd_levels_of
from ..formats.elf import Library, mapped_files
from ..protocol.proof import Distribution, Proof
from .cuda import cuda_libraries

# 32x16 pixels: the left half has the first of these colours, and the right half the second.
KNOWN_COLOURS = {(4, 8): (200, 40, 60), (28, 8): (30, 90, 220)}
KNOWN_JPEG = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAIBAQEBAQIBAQECAgICAgQDAgICAgUEBAMEBgUGBgYFBgYGBwkIBgcJ"
    "BwYGCAsICQoKCgoKBggLDAsKDAkKCgr/2wBDAQICAgICAgUDAwUKBwYHCgoKCgoKCgoKCgoKCgoKCgoKCgoKCgoK"
    "CgoKCgoKCgoKCgoKCgoKCgoKCgoKCgoKCgr/wAARCAAQACADASIAAhEBAxEB/8QAFgABAQEAAAAAAAAAAAAAAAAA"
    "AAQI/8QAFBABAAAAAAAAAAAAAAAAAAAAAP/EABUBAQEAAAAAAAAAAAAAAAAAAAkH/8QAFBEBAAAAAAAAAAAAAAAA"
    "AAAAAP/aAAwDAQACEQMRAD8AzOAnZOEYBcARv//Z"
)

_LEAST_INSTRUCTIONS = 4
_PILLOWS = ("pillow", "pillow-simd")


def prove(leave_out: Collection[str] = ()) -> Proof:
    """Inspect the libraries. `leave_out` names what must not be tried: modules, or `decode`."""
    found: Proof = {"python": platform.python_version(), "errors": {}}
    found["installed"] = {name: d.version for name, d in reversed(installed())}
    for name, inspect in (("pillow", _pillow), ("torch", _torch), ("numpy", _numpy)):
        try:
            inspect(found, leave_out)
        except Exception as error:
            found["errors"][name] = f"{type(error).__name__}: {error}"
    if os.path.exists("/proc/self/maps"):
        names = {os.path.basename(path) for _, _, path in mapped_files()}
        found["openmp"] = _which(names, libgomp="gnu", libomp="llvm", libiomp="intel")
        found["blas"] = _which(names, libmkl="mkl", openblas="openblas", libblis="blis")
        found["cuda_libraries"] = cuda_libraries()
    return found


def _pillow(found: Proof, leave_out: Collection[str]) -> None:
    if "PIL.Image" in leave_out:
        return
    found["distributions"] = distributions()
    import PIL
    from PIL import Image, _imaging

    found["pillow"] = PIL.__version__
    found["pillow_file"] = path = os.path.realpath(_imaging.__file__)
    found["distribution"] = _owner(path, PIL.__version__)
    found["jpeg_headers"] = _headers(_imaging)
    found["decode_error"] = None if "decode" in leave_out else decode_error(Image)
    imaging = Library(path)
    found["simd"] = simd_level(imaging)
    found["jpeg"], file, simd = _libjpeg(imaging)
    if found["jpeg"]:
        found["jpeg_file"], found["jpeg_simd"] = file, simd


def _torch(found: Proof, leave_out: Collection[str]) -> None:
    found["torch"] = found["torchvision"] = None
    found["torch"] = _version("torch", leave_out)
    found["torchvision"] = _version("torchvision", leave_out)
    for path in {path for _, _, path in mapped_files()}:
        if re.search(r"/torchvision/image[^/]*\.so$", path):
            found["torchvision_jpeg"], file, simd = _libjpeg(Library(path))
            if found["torchvision_jpeg"]:
                found["torchvision_jpeg_file"], found["torchvision_jpeg_simd"] = file, simd


def _numpy(found: Proof, leave_out: Collection[str]) -> None:
    found["numpy"] = _version("numpy", leave_out)


def _version(module: str, leave_out: Collection[str]) -> str | None:
    if module in leave_out or not importlib.util.find_spec(module):
        return None
    return str(importlib.import_module(module).__version__)


@functools.lru_cache(None)
def installed() -> list[tuple[str, metadata.Distribution]]:
    """List the installed distributions with their normalized names, in the order of the path."""
    found = []
    for each in metadata.distributions():
        # A failed uninstall leaves a folder with no metadata, and an old package's may be Latin-1.
        with contextlib.suppress(UnicodeError, OSError):
            if each.read_text("METADATA") or each.read_text("PKG-INFO"):
                found.append((re.sub(r"[-_.]+", "-", str(each.metadata["Name"]).lower()), each))
    return found


def distributions() -> list[Distribution]:
    """List the installed distributions that provide PIL."""
    return [
        {
            "name": name,
            "version": d.version,
            "folder": os.path.realpath(str(d.locate_file(""))),
            "installer": (d.read_text("INSTALLER") or "").strip(),
        }
        for name, d in installed()
        # Users of the fork install an empty "pillow" so that pip leaves the fork alone.
        if name in _PILLOWS and re.search(r"PIL/|\.pth,", d.read_text("RECORD") or "PIL/")
    ]


def _owner(imaging: str, version: str) -> str | None:
    """Name the distribution whose RECORD has the loaded file's hash, or else its version."""
    with open(imaging, "rb") as stream:
        digest = hashlib.sha256(stream.read()).digest()
    recorded = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    pillows = [(name, d) for name, d in installed() if name in _PILLOWS]
    by_hash = [name for name, d in pillows if recorded in (d.read_text("RECORD") or "")]
    return next(iter(by_hash or [name for name, d in pillows if d.version == version]), None)


def _headers(imaging: Any) -> str | None:
    """Name the headers. IJG's give only a major version, and turbo's none before Pillow 7.2."""
    if getattr(imaging, "HAVE_LIBJPEGTURBO", False):
        return f"libjpeg-turbo {getattr(imaging, 'libjpeg_turbo_version', '')}".strip()
    if hasattr(imaging, "HAVE_LIBJPEGTURBO") and hasattr(imaging, "jpeglib_version"):
        return f"ijg {imaging.jpeglib_version.partition('.')[0]}"
    return None


def decode_error(image_module: Any) -> str | None:
    try:
        image = image_module.open(io.BytesIO(KNOWN_JPEG)).convert("RGB")
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return colour_error(image.getpixel)


def colour_error(pixel: Callable[[tuple[int, int]], Any]) -> str | None:
    for place, colour in KNOWN_COLOURS.items():
        if max(abs(a - b) for a, b in zip(pixel(place), colour)) > 8:
            return f"a known JPEG decoded to {pixel(place)} where it has {colour}"
    return None


def _libjpeg(user: Library) -> tuple[str | None, str, bool]:
    """Return the name of the libjpeg that a library calls, its file, and whether it has SIMD."""
    # A library that needs none from outside has either linked one in, or none at all.
    path = user.supplier("jpeg_CreateDecompress") or user.path
    library = user if path == user.path else Library(path)
    data = bytes(library.data)
    return jpeg_label(data), path, b"JSIMD_FORCE" in data


def jpeg_label(library: bytes) -> str | None:
    """Read the flavour and version from the library's strings. turbo has IJG's string too."""
    fork = re.search(rb"(libjpeg-turbo|mozjpeg) version (\d[\w.]*)", library)
    if fork:
        return f"{fork[1].decode()} {fork[2].decode()}"
    ijg = re.search(rb"\0(\d{1,2}[a-z]?)  \d\d?-[A-Z][a-z]{2}-\d{4}\0", library)
    return f"ijg {ijg[1].decode()}" if ijg else None


def simd_level(imaging: Library) -> str:
    code = imaging.code("Resample")
    for name, level in simd_levels_of(imaging.machine).items():
        if len(re.findall(level.instruction, code)) >= _LEAST_INSTRUCTIONS:
            return name
    return "none"


def _which(loaded: set[str], **flavours: str) -> str | None:
    present = [flavour for word, flavour in flavours.items() if any(word in n for n in loaded)]
    return " + ".join(present) or None
