"""Decide which of the user's arrays get the tolerance: colour pictures, and declared images."""

from collections.abc import Sequence

import numpy as np

from harness.analysis.outputs import scales
from harness.analysis.outputs.scales import PixelValues, Scale
from harness.probe.protocol.outputs import ArrayInfo, Normalization

# A narrower array may be a table, as of boxes or points.
SMALLEST_SIDE = 8
# Class numbers are often all below this, apart from the 255 that training ignores.
SMALL_LABELS = 32
# The most colours of a map of labels.
MOST_LABELS = 256
_PALETTE_MODES = ("P", "PA", "1")


def can_be_image(info: ArrayInfo) -> bool:
    """Tell whether the type and the shape of an array allow the user to call it an image."""
    shape, kind = info["shape"], info.get("kind")
    if kind == "exact" or info["dtype"] in _PALETTE_MODES or len(shape) < 2 or 0 in shape:
        return False
    if kind == "image":
        return True
    sides = shape[-3:-1] if scales.channel_axis(shape) == -1 else shape[-2:]
    stored = np.dtype(info["kept_as"])
    holds_levels = stored.kind == "f" or (stored.kind in "iu" and stored.itemsize <= 2)
    return holds_levels and min(sides) >= SMALLEST_SIDE


def scale_of(
    info: ArrayInfo, sides: Sequence[PixelValues], declared: bool, seen: Sequence[Normalization]
) -> Scale | None:
    """Return the scale of an array that is declared an image, or has colours of 8 bits."""
    if not can_be_image(info):
        return None
    stored = np.dtype(info["kept_as"])
    finite = [np.where(np.abs(side) < 1e30, side, 0) for side in sides]
    if declared:
        return scales.declared_scale(finite, stored, seen)
    axis = scales.channel_axis(info["shape"])
    if axis is None or info["shape"][axis] < 3:
        return None
    if info["shape"][axis] == 4 and axis == -3 and "kind" not in info:
        return None  # It may be four masks.
    if stored.kind == "f":
        return scales.proven_scale(finite, seen)
    return scales.BYTES if stored == np.uint8 else None


def differ_only_in_pictures(own: PixelValues, other: PixelValues, dtype: str) -> bool:
    """Tell whether two arrays of colours, in levels, are equal in all that may be a label."""
    ours, theirs = (scales.as_images(np.rint(np.nan_to_num(side))) for side in (own, other))
    if not (ours.any() or theirs.any()):
        return False  # Any floats near 0 would count as black.
    differs = ours != theirs
    # A fourth channel is often a mask.
    if dtype != "CMYK" and differs[..., 3:].any():
        return False
    changed = differs.any(axis=(1, 2, 3))
    return not any(_may_be_numbers(side[changed]) for side in (ours, theirs))


def _may_be_numbers(images: PixelValues) -> bool:
    """Tell whether images could as well be one channel of numbers, masks, or labels as colours."""
    # One plain colour shows nothing either way.
    images = images[(images != images[:, :1, :1]).any(axis=(1, 2, 3))]
    if len(images) == 0:
        return False
    # A batch of colour photographs often has a grey one, so all must be grey.
    is_grey = (images[..., :3] == images[..., :1]).all()
    channels = np.moveaxis(images[..., :3], -1, 0)
    return bool(is_grey) or any(map(_has_small_labels, channels)) or any(map(_is_flat, images))


def _has_small_labels(channel: PixelValues) -> bool:
    varies = channel.min() < channel.max()
    return bool(varies and channel[channel != 255].max(initial=0) < SMALL_LABELS)


def _is_flat(image: PixelValues) -> bool:
    """Tell whether an image has few colours, and most of its pixels equal their neighbours."""
    colours = image @ 256.0 ** np.arange(image.shape[-1])
    steps = [np.diff(colours, axis=axis) for axis in (0, 1)]
    is_flat = all(2 * np.count_nonzero(each) <= each.size for each in steps)
    return is_flat and len(np.unique(colours)) <= MOST_LABELS
