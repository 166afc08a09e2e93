"""Find how many 0-255 levels one unit of an array is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.probe.protocol.outputs import Normalization

PixelValues = NDArray[np.float64]

ASSUMED = " (assumed)"
COMMON = (
    Normalization(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),  # ImageNet
    Normalization(mean=[0.48145466, 0.4578275, 0.40821073], std=[0.268630, 0.261303, 0.275777]),
    Normalization(mean=[0.5], std=[0.5]),
)
# The rounding of float32 stays far below this many levels.
WHOLE_WITHIN = 2e-3
# Resampling takes values a little beyond their range.
OVERSHOOT = 0.25


class Scale(NamedTuple):
    # Each is one number, or an array with one for each channel.
    levels: float | PixelValues
    words: str | None = None
    offset: float | PixelValues = 0.0

    def apply(self, values: PixelValues) -> PixelValues:
        return values * self.levels + self.offset


BYTES = Scale(1.0)
UNIT = Scale(255.0, "0 to 1")


def channel_axis(shape: Sequence[int]) -> int | None:
    """Return the axis of the colours, counted from the end, or None for one plane."""
    return next((axis for axis in (-1, -3) if len(shape) > 2 and shape[axis] <= 4), None)


def as_images(values: PixelValues) -> PixelValues:
    """Return the values as images x height x width x channels."""
    axis = channel_axis(values.shape)
    last = values[..., None] if axis is None else np.moveaxis(values, axis, -1)
    return last.reshape(-1, *last.shape[-3:])


def proven_scale(sides: Sequence[PixelValues], seen: Sequence[Normalization]) -> Scale | None:
    """Return the scale that turns the floats of each side back into whole levels, if one does.

    `seen` are the normalizations that the user's code may have used.
    """
    for scale in (UNIT, *_undoing(sides[0], (*seen, *COMMON))):
        if all(_are_bytes(scale.apply(side)) for side in sides):
            return scale
    return None


def declared_scale(
    sides: Sequence[PixelValues], stored: np.dtype[np.generic], seen: Sequence[Normalization]
) -> Scale:
    """Return the scale of what the user calls an image. In doubt, overstate differences."""
    if stored == np.uint8:
        return BYTES
    low, high = min(side.min() for side in sides), max(side.max() for side in sides)
    if stored.kind == "f":
        if proven := proven_scale(sides, seen):
            return proven
        # Values from 0 to 1 may not have been normalized at all.
        for scale in _undoing(sides[0], seen if low < 0 else ()):
            if all(_in_range(scale.apply(side), 255 * OVERSHOOT) for side in sides):
                return scale
    # No channel can span more than all the levels.
    images = np.concatenate([as_images(side) for side in sides])
    spans = images.max(axis=(0, 1, 2), initial=0) - images.min(axis=(0, 1, 2), initial=0)
    levels = 255 / np.where(spans > 0, spans, 1)
    words = f"{min(low, 0):.3g} to {max(high, 0):.5g}{ASSUMED}"
    return Scale(_by_channel(sides[0], levels.tolist()), words)


def _undoing(values: PixelValues, known: Sequence[Normalization]) -> Iterator[Scale]:
    """Yield the scale of each normalization that has as many channels as the values."""
    axis = channel_axis(values.shape)
    channels = 1 if axis is None else values.shape[axis]
    for each in known:
        if {len(each["mean"]), len(each["std"])} <= {1, channels}:
            unit = 255 if max(each["mean"]) <= 1 and max(each["std"]) <= 1 else 1
            mean, std = (unit * _by_channel(values, each[key]) for key in ("mean", "std"))
            yield Scale(std, _normalized(each["std"]), mean)


def _are_bytes(levels: PixelValues) -> bool:
    whole = np.abs(levels - np.rint(levels)).max() < WHOLE_WITHIN
    return bool(whole) and _in_range(levels, WHOLE_WITHIN)


def _in_range(levels: PixelValues, margin: float) -> bool:
    return bool(levels.min() > -margin and levels.max() < 255 + margin)


def _by_channel(values: PixelValues, numbers: Sequence[float]) -> PixelValues:
    first = channel_axis(values.shape) == -3
    return np.array(numbers, dtype=np.float64).reshape((-1, 1, 1) if first else -1)


def _normalized(std: Sequence[float]) -> str:
    numbers = [f"{each:.3g}" for each in std]
    return "normalized with std " + ", ".join(numbers if len(set(numbers)) > 1 else numbers[:1])
