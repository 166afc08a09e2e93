"""Decide whether a script's array is an image, and how many levels one of its units is."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.probe.protocol import ArrayInfo, Normalization

Values = NDArray[np.float64]

ASSUMED = " (assumed)"
ASSUMED_STD = 0.226
COMMON = (
    Normalization(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),  # ImageNet
    Normalization(mean=[0.48145466, 0.4578275, 0.40821073], std=[0.268630, 0.261303, 0.275777]),
    Normalization(mean=[0.5], std=[0.5]),
)
SMALLEST_SIDE = 8
# A mask has only values below the first, or flat areas. Beyond the second number of values, most
# must have an area of their own: the soft edges of a drawing have many values too.
SMALL_LABELS, FEW_LABELS = 32, 64
# With fewer different values, even steps between them may be several levels each.
FEWEST_STEPS = 24
# Resampling takes values a little beyond their range.
OVERSHOOT = 0.25
LARGEST_NORMALIZED = 5
_LABEL_WORDS = re.compile(
    r"(mask|label|box|bbox|index|indice|idx|id|class|seg|segmentation|keypoint|logit"
    r"|token|depth|disparity)(e?s)?"
)
_IMAGE_WORDS = re.compile(r"(image|img|pixel|photo|frame)s?")


class Scale(NamedTuple):
    levels: float | Values  # For one unit. An array has one number for each channel.
    words: str | None = None


def channel_axis(shape: Sequence[int]) -> int | None:
    """Return the axis of the colours, counted from the end, or None for one plane."""
    return next((axis for axis in (-1, -3) if len(shape) > 2 and shape[axis] <= 4), None)


def _planes(values: Values) -> Values:
    """Return the values as channels x images x height x width."""
    axis = channel_axis(values.shape)
    first = values[None] if axis is None else np.moveaxis(values, axis, 0)
    return first.reshape(len(first), -1, *first.shape[-2:])


def is_image(info: ArrayInfo, own: Values, other: Values) -> bool:
    """Tell whether the tolerance applies to an array, and not the exact comparison of labels."""
    kind, stored = info.get("kind"), np.dtype(info["kept_as"])
    if kind == "exact" or stored.kind == "b" or other.ndim < 2 or not other.size:
        return False
    planes, ours = _planes(other), _planes(own)
    colour = len(planes) in (3, 4)
    axis, named = channel_axis(other.shape), _named_as_labels(info.get("place", ""))
    if not kind and not _could_be_image(planes, stored):
        return False
    # Points have two numbers each, and boxes four. As an image, such an array is rare.
    if not kind and stored != np.uint8 and other.shape[-1] in ((2, 4) if named else (2,)):
        return False
    if named and (not colour or _has_flat_areas(planes)):
        return False
    # Three or four masks have the shape of one image with its channels first.
    may_be_masks = axis == -3 and not kind
    are_levels = stored.kind == "f" and not (may_be_masks and planes.max() > 1 and _whole(planes))
    if colour and (kind or are_levels or not np.ptp(planes, axis=(2, 3)).any()):
        return True
    colour &= not may_be_masks
    # A mask may have been through ToTensor.
    for unit in (1, 255) if stored.kind == "f" else (1,):
        sides = [side * unit for side in (planes, ours)]
        if all(map(_whole, sides)):
            flat = stored.kind == "f" and not np.ptp(planes)
            return flat or not any(_is_mask(np.rint(side), colour) for side in sides)
    return True


def _could_be_image(planes: Values, stored: np.dtype[np.generic]) -> bool:
    short, long = sorted(planes.shape[2:])
    colour, low, high = len(planes) in (3, 4), planes.min(), planes.max()
    if stored == np.uint8 and colour:
        return True
    if short < SMALLEST_SIDE:
        return False
    if stored.kind == "u" and stored.itemsize <= 2:
        # Tokens are noise, in long rows.
        return stored.itemsize == 1 or colour or long <= 2 * short or _is_smooth(planes)
    if stored.kind != "f":
        return bool(colour and low >= 0 and high <= 255 and not _are_corners(planes))
    if max(-low, high) > 255 * (1 + OVERSHOOT):
        return False
    if _is_geometry(planes) or (not colour and _is_probabilities(planes)):
        return False
    if colour or _is_smooth(planes) or _whole(planes * 255):
        return True
    # Noise, as in logits and embeddings.
    return bool((low >= 0 and long <= 2 * short) or _step(planes))


def _is_geometry(planes: Values) -> bool:
    """Tell whether floats are a batch of boxes or keypoints, or a field of flow."""
    if len(planes) == 2:
        return bool(np.abs(planes).max() > LARGEST_NORMALIZED and planes.min() < 0)
    if len(planes) == 3:  # The third number of a keypoint is its visibility or its score.
        return bool(planes[2].min() >= 0 and 0 < planes[2].max() <= 2 and planes[:2].max() > 16)
    if len(planes) != 4 or not np.ptp(planes[3]):
        return False
    return _are_corners(planes) or not (_is_smooth(planes) or _whole(planes * 255))


def _are_corners(planes: Values) -> bool:
    """Tell whether they are boxes. Where images have fewer, rows of one number pad the batch."""
    boxes = planes[:, np.ptp(planes, axis=0) > 0]
    if len(planes) != 4 or not boxes.size or not np.ptp(boxes[3]):
        return False
    return bool((boxes[2:] > boxes[:2]).all())


def _is_probabilities(planes: Values) -> bool:
    return bool(planes.min() >= 0 and np.allclose(planes.sum(axis=-1), 1, atol=2e-3))


def _is_smooth(planes: Values) -> bool:
    return bool(max(np.abs(np.diff(planes, axis=n)).mean() for n in (2, 3)) <= planes.std() / 2)


def _named_as_labels(place: str) -> bool:
    # A folder such as class_3/ holds the images of one class.
    place = re.sub(r"[a-z]+[-_]?\d+/", "/", place.lower())
    for word in reversed(re.findall("[a-z]+", place)):
        if _LABEL_WORDS.fullmatch(word) or _IMAGE_WORDS.fullmatch(word):
            return bool(_LABEL_WORDS.fullmatch(word))
    return False


def _is_mask(planes: Values, colour: bool) -> bool:
    labels = np.unique(planes)
    # 255 marks the pixels that training ignores.
    if len(known := labels[labels != 255]) and known.min() >= -1 and known.max() < SMALL_LABELS:
        # A dark photograph has small values too, but it changes a little at most steps.
        grainy = np.mean(_steps(planes) > 0) > 1 / 2 if min(planes.shape[2:]) > 1 else False
        return not (grainy and len(labels) > SMALL_LABELS / 2 and _is_smooth(planes))
    if colour or len(labels) < 2:
        return False
    if len(labels) <= FEW_LABELS:
        return _has_flat_areas(planes, 1 / 8)
    corner = planes[..., :-1, :-1]
    inside = (corner == planes[..., 1:, :-1]) & (corner == planes[..., :-1, 1:])
    return _has_flat_areas(planes) and len(np.unique(corner[inside])) > 0.9 * len(labels)


def _steps(planes: Values) -> Values:
    return np.concatenate([np.abs(np.diff(planes, axis=n)).ravel() for n in (2, 3)])


def _has_flat_areas(planes: Values, most_edges: float = 1 / 4) -> bool:
    steps = _steps(planes)
    edges = steps[steps > 0]
    # A faint gradient is nearly flat too, and has no sharp edges.
    return len(edges) < len(steps) * most_edges and bool(edges.max(initial=0) > 2)


def _whole(values: Values, within: float = 2e-3) -> bool:
    return bool(np.abs(values - np.rint(values)).max(initial=0) < within)


def find_scale(info: ArrayInfo, values: Values, seen: Sequence[Normalization]) -> Scale:
    """Return the scale of an image. `seen` are the normalizations that its script may have used."""
    stored, low, high = np.dtype(info["kept_as"]), values.min(), values.max()
    if stored.kind != "f":
        if stored.itemsize == 1:
            return Scale(1.0)
        bits = next((bits for bits in (8, 10, 12, 14) if high < 1 << bits), 16)
        return Scale(255 / (2**bits - 1), f"0 to {2**bits - 1}{ASSUMED * (bits < 16)}")
    if low >= 0 and high <= 1 and _whole(values * 255):
        return Scale(255.0, "0 to 1")
    # Whole levels, once the normalization is undone, are proof.
    for scale, levels in _undone(values, (*seen, *COMMON)):
        if _whole(levels):
            return scale
    if high > 1 and _whole(values):
        return Scale(1.0, "0 to 255")
    steps = [_step(plane) for plane in _planes(values)]
    if all(steps) and info["dtype"] in ("float32", "float64"):
        std = [1 / (255 * step) for step in steps]
        return Scale(255 * _by_channel(values, std), _normalized(std))
    return _likely_scale(values, seen)


def _likely_scale(values: Values, seen: Sequence[Normalization]) -> Scale:
    low, high = values.min(), values.max()
    undone = next((scale for scale, _ in _undone(values, seen)), None)
    if low >= 0 and 0 < high <= 1 / 255:  # On a scale of 0 to 1, no change would reach one level.
        return Scale(255.0**2, "0 to 1/255" + ASSUMED)
    if low >= 0 and high <= 1:
        return Scale(255.0, "0 to 1" + ASSUMED)
    if undone:
        return undone
    if low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return Scale(255.0, "0 to 1" + ASSUMED)
    if max(-low, high) > 16:
        return Scale(1.0, "0 to 255" + ASSUMED)
    if 0.85 < max(-low, high) < 1.1:
        return Scale(127.5, "-1 to 1" + ASSUMED)
    # The values cannot span more than 255 levels.
    std = min(ASSUMED_STD, 1 / max(np.ptp(_planes(values), axis=(1, 2, 3)).max(), 1))
    return Scale(255 * std, _normalized([std]) + ASSUMED)


def _undone(values: Values, known: Sequence[Normalization]) -> Iterator[tuple[Scale, Values]]:
    """Yield the scale and the levels for each normalization that could have given the values."""
    for each in known:
        if {len(each["mean"]), len(each["std"])} <= {1, len(_planes(values))}:
            unit = 255 if max(each["mean"]) <= 1 and max(each["std"]) <= 1 else 1
            mean, std = (unit * _by_channel(values, each[key]) for key in ("mean", "std"))
            levels = values * std + mean
            if levels.min() > -255 * OVERSHOOT and levels.max() < 255 * (1 + OVERSHOOT):
                yield Scale(std, _normalized(each["std"])), levels


def _step(values: Values) -> float:
    """Return the even step between the values, which were whole levels once, or else 0."""
    distinct = np.unique(values)
    if not FEWEST_STEPS <= len(distinct) <= 256:
        return 0
    span = distinct[-1] - distinct[0]
    count = round(span / np.diff(distinct).min())
    even = count <= 255 and _whole((distinct - distinct[0]) * (count / span), 0.02)
    return float(span / count) if even else 0


def _by_channel(values: Values, numbers: Sequence[float]) -> Values:
    first = channel_axis(values.shape) == -3
    return np.array(numbers, dtype=np.float64).reshape((-1, 1, 1) if first else -1)


def _normalized(std: Sequence[float]) -> str:
    numbers = [f"{each:.3g}" for each in std]
    return "normalized with std " + ", ".join(numbers if len(set(numbers)) > 1 else numbers[:1])
