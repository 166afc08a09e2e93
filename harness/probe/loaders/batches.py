"""Count the samples of a batch, whatever its structure, and cut it to its first samples."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Iterator

from ..outputs.arrays import is_a, is_image

_CHANNELS = (1, 3, 4)
_MOST_FIELDS = 3


def _shape(value: Any) -> tuple[int, ...] | None:
    shape = getattr(value, "shape", None)
    return tuple(shape) if isinstance(shape, tuple) else None


def _fields(value: Any) -> list[Any] | None:
    """Return the parts of a container or of a plain object. Return None for anything else."""
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, (list, tuple)):
        return list(value)
    if _shape(value) is not None or is_image(value) or callable(value):
        return None
    attributes = getattr(value, "__dict__", {})
    public = [part for name, part in attributes.items() if not name.startswith("_")]
    return public or None


def leaves(value: Any, depth: int = 6) -> Iterator[Any]:
    fields = _fields(value) if depth else None
    if fields is None:
        yield value
    for field in fields or ():
        yield from leaves(field, depth - 1)


def _form(value: Any) -> object:
    """Return what all the samples of one dataset have in common."""
    if isinstance(value, (list, tuple)):
        return [_form(part) for part in value[:1]]
    return "image" if is_image(value) else (type(value), len(_shape(value) or ()))


def _are_alike(parts: Any) -> bool:
    forms = list(map(_form, parts))
    return forms.count(forms[0]) == len(forms)


def _are_tables(parts: Any) -> bool:
    """Tell whether these arrays have a row for each sample, as (features, targets) have."""
    shapes = [_shape(part) or () for part in parts]
    if len({shape[:1] for shape in shapes}) > 1 or not shapes[0]:
        return False
    if any(len(s) == 3 and (s[0] in _CHANNELS or s[2] in _CHANNELS) for s in shapes):
        return False  # They are images.
    return len(set(shapes)) > 1 or (isinstance(parts, tuple) and len(parts) > 1)


def count(batch: Any) -> int | None:
    """Return the number of samples, from the first field that has a length."""
    if isinstance(batch, (list, tuple)) and 0 < len(batch) <= _MOST_FIELDS and _are_tables(batch):
        return _length(batch[0])
    return _length(batch)


def _length(batch: Any) -> int | None:
    if (shape := _shape(batch)) is not None:
        return shape[0] if shape else None
    fields = _fields(batch) or []
    if isinstance(batch, (list, tuple)) and fields and not hasattr(batch, "_fields"):
        first = fields[0]
        # Two or three stacks are the fields of one batch, as in [images, masks]. So are the tuples
        # that tuple(zip(*samples)) gives.
        is_zipped = type(batch) is type(first) is tuple and _length(first) == len(first)
        is_stack = (is_zipped and len(first) > _MOST_FIELDS) or len(_shape(first) or ()) >= 4
        if _are_alike(fields) and not (len(fields) <= _MOST_FIELDS and is_stack):
            return len(fields)
    stacks = [field for field in fields if len(_shape(field) or ()) >= 4]
    return next(filter(None, map(_length, stacks + fields)), None)


def is_stacked(batch: Any, size: int) -> bool:
    """Tell whether it has arrays, and each of them has a row for each of `size` samples."""
    return {shape[0] for shape in map(_shape, leaves(batch)) if shape} == {size}


def size_of(batch: Any, counted: int) -> int:
    """Return the samples in a batch. A wrapper may have made other batches than were counted."""
    return counted if is_stacked(batch, counted) else count(batch) or counted or 1


def is_one_sample(item: Any) -> bool:
    """Tell whether an item of a dataset is one sample, and not a batch that it made itself."""
    fields = _fields(item) or [item]
    shapes = [shape for shape in map(_shape, fields) if shape is not None]
    if any(len(shape) >= 4 for shape in shapes):
        return False
    has_image = any(len(s) == 3 and (s[0] in _CHANNELS or s[2] in _CHANNELS) for s in shapes)
    has_single = any(count(field) is None for field in fields)
    if isinstance(item, list) and len(item) > 3 and count(item) == len(item):
        return False
    return has_image or has_single or len(set(map(count, fields))) > 1 or _fields(item) is None


def values_in(batch: Any) -> int:
    def size(leaf: Any) -> int:
        if is_image(leaf):
            return int(leaf.width * leaf.height * len(leaf.getbands()))
        return len(leaf) if isinstance(leaf, bytes) else math.prod(_shape(leaf) or ())

    return sum(map(size, leaves(batch)))


def shared_bytes(batch: Any) -> int:
    """Return the size of its tensors, which a worker sends through /dev/shm."""
    tensors = (leaf for leaf in leaves(batch) if is_a(leaf, "torch", "Tensor"))
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def first_samples(batch: Any, size: int, kept: int, from_end: bool = False) -> Any:
    """Cut a batch of `size` samples to `kept`. Labels are small, so they stay whole."""
    part_kept = slice(-kept, None) if from_end else slice(kept)
    if (shape := _shape(batch)) is not None:
        return batch[part_kept] if len(shape) >= 3 and shape[0] == size > kept else batch
    if isinstance(batch, Mapping):
        return {key: first_samples(part, size, kept, from_end) for key, part in batch.items()}
    if not isinstance(batch, (list, tuple)):
        return batch
    is_stack = any(len(_shape(part) or ()) >= 4 for part in batch)
    if len(batch) == size and not is_stack and values_in(batch) > 16 * size:
        # Its parts may be fields, as in (images, targets) of two samples. None of them may go.
        is_square = all(isinstance(part, (list, tuple)) and len(part) == size for part in batch)
        has_unlike_stacks = not _are_alike(batch) and count(batch[0]) == size
        if size <= _MOST_FIELDS or is_square or has_unlike_stacks:
            return list(batch)
        return list(batch[part_kept])
    return [first_samples(part, size, kept, from_end) for part in batch]
