"""Measure how the outputs of two stages differ, in 0-255 levels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.analysis.fields import OutputState
from harness.probe.protocol import ArrayInfo, StageOutput

ReadBlob = Callable[[str], bytes | None]

# The scale of a script's floats is unknown. Values up to this size are taken as 0-1 or
# normalized, and larger ones as levels.
LARGEST_UNIT_VALUE = 5
# A smaller difference is the rounding of float32 in a suite's pipeline.
ROUNDING_LEVELS = 1e-3
# Enough for the stages of one reference, which every cell is compared with in turn.
BLOBS_IN_MEMORY = 32


class Unknown(NamedTuple):
    state: OutputState
    reason: str


@dataclass(frozen=True)
class Difference:
    """The figures are None where there are no pixels, or where their shapes differ."""

    max: float | None = None
    mean: float | None = None
    share: float | None = None
    psnr: float | None = None
    # A change that levels cannot express: of shape, dtype or value.
    note: str | None = None
    # Why a part of the output could not be compared.
    unknown: Unknown | None = None
    scale: str | None = None

    def beyond(self, tolerance: float) -> bool:
        return self.note is not None or (self.max or 0) > tolerance


@dataclass(frozen=True)
class _Sums:
    count: int
    largest: float = 0
    absolute: float = 0
    squares: float = 0
    differing: int = 0
    note: str | None = None


class PixelComparer:
    """Compares arrays and caches the results, because most cells give the same few outputs."""

    def __init__(self, read_blob: ReadBlob) -> None:
        self._read_blob = lru_cache(BLOBS_IN_MEMORY)(read_blob)
        self._sums: dict[tuple[object, ...], _Sums | None] = {}

    def compare(
        self, own: StageOutput, other: StageOutput, types: bool = True
    ) -> Difference | None:
        """Compare `own` with `other`. Return None if the pixels were not stored.

        Without `types`, only shapes and levels count, as between two pipelines.
        """
        arrays, others = own["arrays"], other["arrays"]
        if len(arrays) != len(others):
            return Difference(note=f"{len(others)} images or arrays became {len(arrays)}")
        pairs = list(zip(arrays, others, strict=True))
        if note := _changed("shape", pairs):
            return Difference(note=note)
        note = _changed("dtype", pairs) if types else None
        if own.get("text_sha256") != other.get("text_sha256") and types:
            note = note or "the value changed"
        found = [self._pair(*pair) for pair in pairs]
        sums = [item for item in found if item]
        if len(sums) < len(found):
            return Difference(note=note) if note else None
        count = sum(item.count for item in sums)
        if not count:
            return Difference(note=note)
        squares = sum(item.squares for item in sums) / count
        return Difference(
            max=max(item.largest for item in sums),
            mean=sum(item.absolute for item in sums) / count,
            share=sum(item.differing for item in sums) / count,
            psnr=10 * math.log10(255**2 / squares) if squares else None,
            note=note or next((item.note for item in sums if item.note), None),
        )

    def levels(
        self, array: ArrayInfo, scale: float | None = None
    ) -> tuple[NDArray[np.float64], float] | None:
        """Return the values in levels, and the scale that was applied."""
        data = self._read_blob(array["sha256"])
        if data is None:
            return None
        raw = np.frombuffer(data, array["kept_as"]).reshape(array["shape"])
        scale = scale or array["scale"] or _guess_scale(raw)
        return raw.astype(np.float64) * scale, scale

    def both(
        self, own: ArrayInfo, other: ArrayInfo
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Return both arrays in levels. If they have the same type, `other` decides the scale."""
        theirs = self.levels(other)
        ours = theirs and self.levels(
            own, theirs[1] if own["kept_as"] == other["kept_as"] else None
        )
        return (ours[0], theirs[0]) if ours and theirs else None

    def worst(self, own: StageOutput, other: StageOutput) -> tuple[ArrayInfo, ArrayInfo] | None:
        """Return the two images of equal shape that differ most, or None if none differ."""
        found = [
            (sums.largest, pair)
            for pair in zip(own["arrays"], other["arrays"], strict=False)
            if pair[0]["shape"] == pair[1]["shape"] and (sums := self._pair(*pair)) and sums.largest
        ]
        return max(found, key=lambda item: item[0])[1] if found else None

    def _pair(self, own: ArrayInfo, other: ArrayInfo) -> _Sums | None:
        key = own["sha256"], other["sha256"], own["kept_as"], other["kept_as"], own["scale"]
        if own["sha256"] == other["sha256"] and own["kept_as"] == other["kept_as"]:
            return _Sums(math.prod(own["shape"]))
        if key not in self._sums:
            self._sums[key] = self._measure(own, other)
        return self._sums[key]

    def _measure(self, own: ArrayInfo, other: ArrayInfo) -> _Sums | None:
        if own["kept_as"] == other["kept_as"] == "|u1":
            return self._measure_bytes(own, other)
        if (both := self.both(own, other)) is None:
            return None
        ours, theirs = (levels.ravel() for levels in both)
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.abs(ours - theirs)
            finite = np.isfinite(gaps * gaps)
        same = np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
        gaps[~finite | (gaps < (ROUNDING_LEVELS if own["scale"] else 0))] = 0
        return _Sums(
            count=gaps.size,
            largest=float(f"{gaps.max(initial=0):.5g}"),
            absolute=float(gaps.sum()),
            squares=float(np.square(gaps).sum()),
            differing=int(np.count_nonzero(gaps)),
            note=None if same else "values became, or ceased to be, NaN or infinite",
        )

    def _measure_bytes(self, own: ArrayInfo, other: ArrayInfo) -> _Sums | None:
        """Compare bytes without a conversion to floats, which is slow. Most outputs are bytes."""
        ours, theirs = self._read_blob(own["sha256"]), self._read_blob(other["sha256"])
        if ours is None or theirs is None:
            return None
        a, b = np.frombuffer(ours, np.uint8), np.frombuffer(theirs, np.uint8)
        gaps = np.maximum(a, b) - np.minimum(a, b)
        return _Sums(
            count=gaps.size,
            largest=float(gaps.max(initial=0)),
            absolute=float(gaps.sum(dtype=np.uint64)),
            squares=float(np.square(gaps, dtype=np.uint16).sum(dtype=np.uint64)),
            differing=int(np.count_nonzero(gaps)),
        )


def _changed(
    field: Literal["shape", "dtype"], pairs: Sequence[tuple[ArrayInfo, ArrayInfo]]
) -> str | None:
    def text(array: ArrayInfo) -> str:
        return "x".join(map(str, array["shape"])) if field == "shape" else array["dtype"]

    changes = (f"the {field} {text(b)} became {text(a)}" for a, b in pairs if a[field] != b[field])
    return next(changes, None)


def _guess_scale(raw: NDArray[np.generic]) -> float:
    if raw.dtype.kind == "f":
        largest = np.abs(raw[np.isfinite(raw)]).max(initial=0)
        return 255.0 if largest <= LARGEST_UNIT_VALUE else 1.0
    if raw.dtype.kind == "b":
        return 255.0
    return 255 / 65535 if (raw.dtype.kind, raw.dtype.itemsize) == ("u", 2) else 1.0
