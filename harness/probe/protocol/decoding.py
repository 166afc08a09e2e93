"""Requests to the process that decodes images for `check` and `--data`."""

from __future__ import annotations

from typing import Literal, TypedDict, final

from .messages import Request

JpegState = Literal["sound", "stray-bytes", "damaged", "unchecked"]


@final
class ImageInfo(TypedDict):
    format: str
    mode: str
    pixels: int
    # Whether a value has more than 8 bits.
    deep: bool
    progressive: bool
    orientation: int | None
    # A palette or a colour key makes some pixels transparent.
    keyed: bool
    # Pillow opens it only if its limits on a PNG's text are raised.
    long_text: bool
    # What libjpeg makes of the pixel data, and its message.
    jpeg: tuple[JpegState, str]


@final
class Pixels(TypedDict):
    shape: list[int]
    dtype: str
    hash: str
    # Empty unless the whole image was asked for.
    data: bytes


@final
class Undecoded(TypedDict):
    error: str
    # Whether the image has too many pixels to be tried.
    refused: bool


class Decode(TypedDict):
    images: list[bytes]
    decoder: str
    whole: bool


LIST_DECODERS: Request[None, list[str]] = Request("list_decoders")
DESCRIBE: Request[list[bytes], list[ImageInfo | Undecoded]] = Request("describe")
PIXELS: Request[Decode, list[Pixels | Undecoded]] = Request("pixels")
