"""Read the samples of a WebDataset shard. Raise where other readers would lose some."""

from __future__ import annotations

import re
from typing import Iterator

from .tar import HARMLESS, Member, scan

_METADATA = re.compile(r"__[^/]*__($|/)")


class ShardError(Exception):
    """A shard is damaged."""


def key_and_field(name: str) -> tuple[str, str] | None:
    """Split a member's name. Return None for metadata, a hidden file, or no extension."""
    folder, slash, base = name.rpartition("/")
    stem, dot, field = base.partition(".")
    if not stem or not dot or (name.startswith("__") and _METADATA.match(name)):
        return None
    return folder + slash + stem, field.lower()


def members(shard: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each regular file."""
    for entry in scan(shard, lambda name: True):
        if isinstance(entry, Member):
            yield entry.name, entry.data or b""
        elif entry.kind not in HARMLESS:
            raise ShardError(f"shard {shard}: {entry.message}")


def samples(shard: str) -> Iterator[dict[str, str | bytes]]:
    """Yield each sample as webdataset does: its fields, `__key__` and `__url__`."""
    sample: dict[str, str | bytes] = {}
    for name, data in members(shard):
        parts = key_and_field(name)
        if parts is None:
            continue
        key, field = parts
        if sample and sample["__key__"] != key:
            yield sample
            sample = {}
        if field in sample:
            raise ShardError(f"shard {shard}, key {key}: the field {field} comes twice")
        sample.update({"__key__": key, "__url__": shard, field: data})
    if sample:
        yield sample
