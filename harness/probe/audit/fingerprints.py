"""Hash each field of a sample, and what was decoded for it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Mapping
from typing import Any, Callable

from ..loaders import batches
from ..outputs import arrays
from .records import Fields

MOST_FIELDS = 16
# A field of at least this many bytes is data, and not a label or a counter. Its hash is odd.
DATA_BYTES = 16
_DECODERS = (("PIL.Image", "open"), ("cv2", "imread"), ("cv2", "imdecode"))

# What was given to a decoder since this was last emptied.
decoded: list[int] = []


def is_data(field: int) -> bool:
    return field % 2 == 1


def fields_of(sample: Any) -> Fields:
    hashes = [_hash(leaf) for leaf in batches.leaves(sample)]
    if len(hashes) > MOST_FIELDS:
        return (*hashes[: MOST_FIELDS - 1], hash(tuple(hashes[MOST_FIELDS - 1 :])) | 1)
    return tuple(hashes)


def tensors_of(batch: Any) -> Fields:
    """Hash the parts of a batch that a worker sends through shared memory."""
    tensors = [leaf for leaf in batches.leaves(batch) if arrays.is_a(leaf, "torch", "Tensor")]
    return tuple(map(_hash, tensors))


def _hash(leaf: Any) -> int:
    data = _bytes_of(leaf)
    number = int.from_bytes(hashlib.sha1(data).digest()[:7], "little")
    return 2 * number + (len(data) >= DATA_BYTES)


def _bytes_of(leaf: Any) -> Any:
    if isinstance(leaf, (bytes, bytearray)):
        return leaf
    if isinstance(leaf, (str, os.PathLike)):
        return str(leaf).encode(errors="replace")
    if isinstance(leaf, (int, float)):
        return b"%d" % (hash(leaf) % 10**15)
    with contextlib.suppress(Exception):  # An object that cannot be read counts by its type.
        if arrays.is_image(leaf):
            return leaf.tobytes()
        if arrays.is_array(leaf):
            array = arrays.to_numpy(leaf)[0]
            return array.tobytes() if array.dtype != object else repr(array.tolist()).encode()
    return type(leaf).__name__[: DATA_BYTES - 1].encode()


def split(item: Any) -> list[Any]:
    """Return the samples of an item that may be one sample or a batch."""
    size = None if batches.is_one_sample(item) else batches.count(item)
    return [_row(item, size, number) for number in range(size)] if size else [item]


def _row(value: Any, size: int, number: int) -> Any:
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple):
        return value[number] if shape[:1] == (size,) else None
    if isinstance(value, Mapping):
        return [_row(part, size, number) for part in value.values()]
    if isinstance(value, (list, tuple)):
        has_rows = len(value) <= 3 and all(batches.count(part) == size for part in value)
        if len(value) == size and not has_rows:
            return value[number]
        return [_row(part, size, number) for part in value]
    return _row(vars(value), size, number) if hasattr(value, "__dict__") else None


def watch_decoders() -> None:
    """Note each file or buffer that is decoded. It names a sample whatever is done to it later."""
    for module_name, name in _DECODERS:
        decode = getattr(sys.modules.get(module_name), name, None)
        if decode and not hasattr(decode, "notes_its_source"):
            setattr(sys.modules[module_name], name, _noting(decode))


def _noting(decode: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(decode)
    def noting(*arguments: Any, **options: Any) -> Any:
        decoded.append(_source_hash(arguments[0]) if arguments else 0)
        return decode(*arguments, **options)

    vars(noting)["notes_its_source"] = True
    return noting


def _source_hash(source: Any) -> int:
    if hasattr(source, "getvalue"):
        return _hash(source.getvalue())
    if not hasattr(source, "read"):
        return _hash(source)
    with contextlib.suppress(Exception):
        return hash((_hash(source.name), source.tell()))
    return 0


def take_sources(samples: int) -> list[int]:
    """Share out what was decoded among so many samples. Return zeros if that does not work out."""
    found = decoded[:]
    decoded.clear()
    each, rest = divmod(len(found), samples)
    if rest or not each or 0 in found:
        return [0] * samples
    return [hash(tuple(found[start : start + each])) for start in range(0, len(found), each)]
