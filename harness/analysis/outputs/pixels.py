"""Measure how the outputs of two stages differ, in 0-255 levels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.analysis.outputs import images
from harness.analysis.outputs.fields import NO_IMAGE, OutputState
from harness.analysis.outputs.rounding import same_but_for_rounding
from harness.analysis.outputs.scales import Scale
from harness.probe.protocol.calls import paired
from harness.probe.protocol.outputs import ArrayInfo, CallOutput, Normalization, StageOutput

ReadBlob = Callable[[str], bytes | None]

# Where no scale is known, floats up to this size are shown as 0-1. No verdict depends on it.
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
    scale: str | None = None


NOT_STORED = Unknown(OutputState.NOT_STORED, "the hashes differ, and the pixels are not stored")
Seen = Sequence[Normalization]


class PixelComparer:
    """Compares arrays and caches the results, because most cells give the same few outputs."""

    def __init__(self, read_blob: ReadBlob) -> None:
        self._read_blob = lru_cache(BLOBS_IN_MEMORY)(read_blob)
        self._sums: dict[tuple[object, ...], _Sums | None] = {}

    def compare(
        self, own: CallOutput, other: CallOutput, types: bool = True, seen: Seen = ()
    ) -> Difference | None:
        """Compare `own` with `other`. Return None if the pixels were not stored.

        Without `types`, only shapes and levels count, as between two pipelines. `seen` are the
        normalizations that a script may have used.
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
        found = [self._pair(*pair, seen) for pair in pairs]
        sums = [item for item in found if item]
        unknown = NOT_STORED if len(sums) < len(found) else None
        if unknown and not any(item.largest or item.note for item in sums):
            return Difference(note=note) if note else None
        count = sum(item.count for item in sums)
        if not count:
            return Difference(note=note)
        worst = max(sums, key=lambda item: item.largest)
        squares = sum(item.squares for item in sums) / count
        return Difference(
            max=worst.largest,
            mean=sum(item.absolute for item in sums) / count,
            share=sum(item.differing for item in sums) / count,
            psnr=10 * math.log10(255**2 / squares) if squares else None,
            note=note or next((item.note for item in sums if item.note), None),
            unknown=unknown,
            scale=worst.scale,
        )

    def levels(
        self, array: ArrayInfo, scale: float | None = None
    ) -> tuple[NDArray[np.float64], float] | None:
        """Return the values in levels, and the scale that was applied."""
        if (raw := self._read(array)) is None:
            return None
        scale = scale or array["scale"] or _shown_scale(raw)
        return raw.astype(np.float64) * scale, scale

    def both(
        self, own: ArrayInfo, other: ArrayInfo
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Return both arrays in levels. If they have the same type, `other` decides the scale."""
        theirs = self.levels(other)
        if theirs is None:
            return None
        their_levels, scale = theirs
        ours = self.levels(own, scale if own["kept_as"] == other["kept_as"] else None)
        return (ours[0], their_levels) if ours else None

    def worst(self, own: StageOutput, other: StageOutput) -> tuple[ArrayInfo, ArrayInfo] | None:
        """Return the two images of equal shape that differ most, or None if none differ."""
        seen = other.get("normalizations", ())
        worst, largest = None, 0.0
        for _, ours, theirs in paired(own, other):
            for first, second in zip(ours["arrays"], theirs["arrays"], strict=False):
                if first["shape"] != second["shape"]:
                    continue
                sums = self._pair(first, second, seen)
                if sums and sums.largest > largest:
                    worst, largest = (first, second), sums.largest
        return worst

    def _pair(self, own: ArrayInfo, other: ArrayInfo, seen: Seen) -> _Sums | None:
        # Each cell decodes its own files, so equal files may have given unequal pixels.
        same_file = "source" in own and own["source"] == other.get("source")
        if same_file or (own["sha256"], own["kept_as"]) == (other["sha256"], other["kept_as"]):
            return _Sums(math.prod(own["shape"]))
        key = str(own), str(other), str(seen)
        if key not in self._sums:
            of_suite = own["scale"] and other["scale"]
            measured = self._measure(own, other) if of_suite else self._of_script(own, other, seen)
            self._sums[key] = measured
        return self._sums[key]

    def _measure(self, own: ArrayInfo, other: ArrayInfo) -> _Sums | None:
        if own["kept_as"] == other["kept_as"] == "|u1":
            return self._measure_bytes(own, other)
        both = self.both(own, other)
        return _add_up(*both, ROUNDING_LEVELS) if both else None

    def _of_script(self, own: ArrayInfo, other: ArrayInfo, seen: Seen) -> _Sums | None:
        """Compare an image in levels, floats to rounding, and any other array exactly."""
        first, second = self._read(own), self._read(other)
        if first is None or second is None:
            return None
        if same_but_for_rounding(first, second, _number_type(own, other)):
            return _Sums(first.size)
        ours, theirs = first.astype(np.float64), second.astype(np.float64)
        declared = own.get("declared", False)
        our_scale, scale = _scales((own, other), (ours, theirs), declared, seen)
        if our_scale and scale:
            in_levels = ours * our_scale.levels, theirs * scale.levels
            sums = _add_up(*in_levels, ROUNDING_LEVELS, scale)
            colours = our_scale.apply(ours), scale.apply(theirs)
            if declared or images.differ_only_in_pictures(*colours, own["dtype"]):
                return sums
        else:
            unit = _shown_scale(second) if second.ndim > 1 else 1
            sums = _add_up(ours * unit, theirs * unit, 0)
        note = _exact_note(own if "place" in own else other, _add_up(ours, theirs, 0).largest)
        return replace(sums, note=sums.note or note, scale=NO_IMAGE)

    def _read(self, array: ArrayInfo) -> NDArray[np.generic] | None:
        data = self._read_blob(array["sha256"])
        if data is None:
            return None
        return np.frombuffer(data, array["kept_as"]).reshape(array["shape"])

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


def _add_up(
    own: NDArray[np.float64],
    other: NDArray[np.float64],
    rounding: float,
    scale: Scale | None = None,
) -> _Sums:
    ours, theirs = own.ravel(), other.ravel()
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(ours - theirs)
        finite = np.isfinite(gaps * gaps)
    same = np.array_equal(ours[~finite], theirs[~finite], equal_nan=True)
    gaps[~finite | (gaps < rounding)] = 0
    # A scale that was found from the values has fewer good digits.
    digits = 4 if scale else 5
    return _Sums(
        count=gaps.size,
        largest=float(f"{gaps.max(initial=0):.{digits}g}"),
        absolute=float(gaps.sum()),
        squares=float(np.square(gaps).sum()),
        differing=int(np.count_nonzero(gaps)),
        note=None if same else "values became, or ceased to be, NaN or infinite",
        scale=scale.words if scale else None,
    )


def _scales(
    arrays: Sequence[ArrayInfo], sides: Sequence[NDArray[np.float64]], declared: bool, seen: Seen
) -> list[Scale | None]:
    """Return the scale of each side. Like types share one, so that a change of scale shows."""
    own, other = (np.dtype(array["kept_as"]) for array in arrays)
    if not all(map(images.can_be_image, arrays)):
        return [None, None]
    if own == other or own.kind == other.kind == "f":
        return [images.scale_of(arrays[1], sides, declared, seen)] * 2
    pairs = zip(arrays, sides, strict=True)
    return [images.scale_of(array, [side], declared, seen) for array, side in pairs]


def _number_type(own: ArrayInfo, other: ArrayInfo) -> str:
    """Return the type whose rounding applies: the narrower one."""
    array = min(own, other, key=lambda each: np.dtype(each["kept_as"]).itemsize)
    names = {"F": "float32", "complex64": "float32", "complex128": "float64"}
    return names.get(array["dtype"], array["dtype"])


def _exact_note(array: ArrayInfo, largest: float) -> str:
    how = "to rounding" if np.dtype(array["kept_as"]).kind == "f" else "exactly"
    note = f"{array.get('place', 'an array')} is compared {how}, and differs"
    if largest:
        note += f" by up to {largest:.3g}"
    if images.can_be_image(array):
        note += " (if it is an image, see image_outputs)"
    return note


def _changed(
    field: Literal["shape", "dtype"], pairs: Sequence[tuple[ArrayInfo, ArrayInfo]]
) -> str | None:
    def text(array: ArrayInfo) -> str:
        return "x".join(map(str, array["shape"])) if field == "shape" else array["dtype"]

    changes = (f"the {field} {text(b)} became {text(a)}" for a, b in pairs if a[field] != b[field])
    return next(changes, None)


def _shown_scale(raw: NDArray[np.generic]) -> float:
    if raw.dtype.kind == "f":
        largest = np.abs(raw[np.isfinite(raw)]).max(initial=0)
        return 255.0 if largest <= LARGEST_UNIT_VALUE else 1.0
    if raw.dtype.kind == "b":
        return 255.0
    return 255 / 65535 if (raw.dtype.kind, raw.dtype.itemsize) == ("u", 2) else 1.0
