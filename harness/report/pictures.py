"""Draw outputs that differ, and their amplified difference, as PNG images."""

import base64
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness.analysis.document.types import Comparison, Document, RankedRow, ResultRow
from harness.analysis.run import OutputsKey, RunAnalysis
from harness.probe.protocol.outputs import ArrayInfo
from harness.results.run import ResultKey

# Images are cropped and never scaled, as scaling would average the differences away.
CROP = 160
MOST_FIGURES = 12
MOST_GAIN = 128

Levels = NDArray[np.float64]


@dataclass
class Figure:
    """Holds one pair of images, and every cell and case that gave it."""

    row: Comparison
    reference: ResultKey
    images: tuple[str, str, str]
    gain: int
    owners: dict[ResultKey, None] = field(default_factory=dict)


def figures(analysis: RunAnalysis, document: Document) -> tuple[list[Figure], int]:
    """Return the figures to show, and the number of other pairs of images that differ."""
    shown: dict[tuple[str, str], Figure] = {}
    left_out = set()
    worsts: dict[OutputsKey, tuple[ArrayInfo, ArrayInfo] | None] = {}
    for row, own, reference in _comparisons(document):
        if (outputs := analysis.outputs_key(own, reference)) not in worsts:
            last = analysis.run.stages(own)[-1], analysis.run.stages(reference, own[0])[-1]
            worsts[outputs] = analysis.pixels.worst(*last)
        if (worst := worsts[outputs]) is None:
            continue
        key = worst[0]["sha256"], worst[1]["sha256"]
        if key not in shown and key not in left_out and len(shown) < MOST_FIGURES:
            both = analysis.pixels.both(*worst)
            if both and (drawn := draw(*both)):
                shown[key] = Figure(row, reference, *drawn)
        if key not in shown:
            left_out.add(key)
        else:
            shown[key].owners[own] = None
    return list(shown.values()), len(left_out)


def png(image: NDArray[np.uint8]) -> bytes:
    """Encode an array of height x width x 1 or 3 bytes."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    height, width, channels = image.shape
    # Filter 2 stores each row as its difference from the one above.
    rows = np.diff(image.reshape(height, -1), axis=0, prepend=np.uint8(0))
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 0, 0, 0, 0)
    body = zlib.compress(np.insert(rows, 0, 2, axis=1).tobytes())
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def _comparisons(document: Document) -> Iterator[tuple[Comparison, ResultKey, ResultKey]]:
    """Yield each difference and its two sides: the recommended first, then the largest."""
    best = document["recommendation"]
    reference = best["against"] or "", best["against_case"] or ""
    rest: list[tuple[ResultRow | RankedRow, ResultKey]] = []
    rest += [(row, (row["against"], row["case"])) for row in document["results"]]
    rest += [(row, reference) for row in best["ranking"]]
    rest.sort(key=lambda item: -(item[0]["max_abs_diff"] or 0))
    for row, other in ((best, reference), (best["faster_with_other_pixels"], reference), *rest):
        if row and row["max_abs_diff"] and row["cell"] and row["case"]:
            yield row, (row["cell"], row["case"]), other


def whole_images(first: Levels, second: Levels) -> list[bytes]:
    """Encode both as PNG files, on one scale. Return nothing if either is no image."""
    images = [
        image for image in map(_as_image, (first, second)) if image is not None and image.size
    ]
    if len(images) < 2:
        return []
    low, high = min(0, *(i.min() for i in images)), max(255, *(i.max() for i in images))
    return [png(np.rint((i - low) * (255 / (high - low))).astype(np.uint8)) for i in images]


def draw(own: Levels, other: Levels) -> tuple[tuple[str, str, str], int] | None:
    """Return crops of the reference, the output and their difference, and the difference's gain."""
    ours, theirs = _as_image(own), _as_image(other)
    if ours is None or theirs is None:
        return None
    gaps = np.abs(ours - theirs)
    peak = np.unravel_index(gaps.argmax(), gaps.shape)
    starts = (max(0, min(int(peak[n]) - CROP // 2, gaps.shape[n] - CROP)) for n in (0, 1))
    window = tuple(slice(start, start + CROP) for start in starts)
    # Scale by a quantile. With the maximum, one bright value would leave the rest black.
    gain = int(np.clip(255 // max(float(np.quantile(gaps[window], 0.995)), 1), 1, MOST_GAIN))
    # A script's normalized values may be outside 0-255, so scale them into that range.
    low, high = min(0.0, float(theirs.min())), max(255.0, float(theirs.max()))
    first, second = ((image[window] - low) * (255 / (high - low)) for image in (theirs, ours))
    return (_data_url(first), _data_url(second), _data_url(gaps[window] * gain)), gain


def _as_image(levels: Levels) -> Levels | None:
    """Return one HWC image without alpha. A script may give a batch, or channels first."""
    while levels.ndim > 3:
        levels = levels[0]
    if levels.ndim < 2:
        return None
    if levels.ndim == 2:
        levels = levels[:, :, None]
    elif levels.shape[2] > 4:
        levels = levels.transpose(1, 2, 0)
    visible = levels[:, :, : 3 if levels.shape[2] in (3, 4) else 1]
    return np.nan_to_num(visible, posinf=255, neginf=0).clip(-1e9, 1e9)


def _data_url(levels: Levels) -> str:
    data = png(np.rint(levels).clip(0, 255).astype(np.uint8))
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"
