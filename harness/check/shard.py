"""Read one shard, and find the problems that show without decoding an image."""

import hashlib
import json
import os
import zlib
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from harness.check.findings import Finding
from harness.check.images import Encoded
from harness.data.sources import IMAGE_FORMATS, extension
from harness.probe import tar
from harness.probe.tarshards import key_and_field
from harness.words import some

# webdataset decodes these with int().
_LABELS = ("cls", "cls2", "class", "index", "inx", "id")
_MOST_CHECKSUMS = 64
# Replaces the extension of any image in a field's name.
IMAGE = "<image>"


@dataclass
class ShardSummary:
    """Holds a few bytes for each sample, for the checks that need all shards."""

    shard: str
    findings: list[Finding] = field(default_factory=list)
    samples: int = 0
    # For each key, in order: its hash, and its index in `field_sets` (-1 if it is damaged).
    hashes: "array[int]" = field(default_factory=lambda: array("Q"))
    field_set_of: "array[int]" = field(default_factory=lambda: array("i"))
    field_sets: list[frozenset[str]] = field(default_factory=list)
    packed_keys: bytes = b""
    # Checksums of the first members. They tell a copy from another shard with the same keys.
    checksums: "array[int]" = field(default_factory=lambda: array("L"))

    def report(self, key: str | None, kind: str, message: str) -> None:
        self.findings.append(Finding(self.shard, key, kind, message))

    def keys(self) -> list[str]:
        return list(json.loads(zlib.decompress(self.packed_keys))) if self.packed_keys else []


@lru_cache(1024)
def generic_name(name: str) -> str:
    """Return a field's name, with an image extension replaced by IMAGE."""
    ending = extension(name)
    return name.removesuffix(ending) + IMAGE if ending in IMAGE_FORMATS else name


def _generic_names(fields: frozenset[str]) -> frozenset[str]:
    return frozenset(map(generic_name, fields))


def read_shard(shard: str, decode: Callable[[Encoded], None] | None = None) -> ShardSummary:
    """Check a shard, and pass each image to `decode`. Without that, read only the labels."""
    summary = ShardSummary(shard)
    if not os.path.isfile(shard):
        if os.path.exists(shard):
            summary.report(None, tar.UNREADABLE, "the shard is not a file")
        else:
            summary.report(None, "missing-shard", "the shard does not exist")
        return summary
    read = {*_LABELS, *(("json", *IMAGE_FORMATS) if decode else ())}
    samples = _SampleGrouper(summary)
    for entry in tar.scan(shard, lambda name: extension(name) in read):
        if isinstance(entry, tar.Fault):
            samples.add_fault(entry)
        elif parts := key_and_field(entry.name):
            samples.add(*parts)
            if len(summary.checksums) < _MOST_CHECKSUMS:
                summary.checksums.append(zlib.crc32(entry.data or b"%d" % entry.size))
            if problem := _check_content(parts[1], entry):
                summary.report(parts[0], *problem)
            elif decode and entry.data and generic_name(parts[1]).endswith(IMAGE):
                decode(Encoded(shard, parts[0], entry.name, entry.data))
        elif problem := _check_unused_file(entry.name):
            summary.report(entry.name, *problem)
    samples.finish()
    if not summary.samples and not any(f.key is None for f in summary.findings):
        summary.report(None, "empty-shard", "the shard has no sample")
    return summary


def _check_content(name: str, member: tar.Member) -> tuple[str, str] | None:
    ending = extension(name)
    if ending in _LABELS:
        try:
            int(member.data or b"")
        except ValueError:
            return "bad-label", f"its {name} is {(member.data or b'')[:40]!r}, not a number"
    elif not member.size and (ending in IMAGE_FORMATS or ending == "json"):
        return "empty-file", f"{member.name} is empty"
    elif member.size > tar.MAX_MEMBER_BYTES and ending in IMAGE_FORMATS:
        return tar.TOO_LARGE, tar.too_large(member.name, member.size).message
    elif ending == "json" and member.data:
        try:
            json.loads(member.data)
        except (ValueError, RecursionError) as error:
            return "bad-json", f"its {name} is not JSON: {error}"
    return None


def _holds_several_samples(names: frozenset[str]) -> bool:
    """Return whether the fields hold more than one image with a label of its own."""
    return sum(f"{name[:-3]}{IMAGE}" in names for name in names if name.endswith("cls")) > 1


def is_from_macos(name: str) -> bool:
    base = name.rpartition("/")[2]
    return base.startswith("._") or base == ".DS_Store" or "__MACOSX/" in name


def _check_unused_file(name: str) -> tuple[str, str] | None:
    folder, _, base = name.rpartition("/")
    if is_from_macos(name):
        return "macos-file", f"{name} is macOS metadata, which can split a sample in two"
    if base.startswith(".") and folder.strip("./"):
        return "hidden-file", f"webdataset reads {name} as a sample"
    return None if name.startswith("__") else ("ignored-file", f"{name} belongs to no sample")


class _SampleGrouper:
    """Groups adjacent members into samples, as WebDataset readers do."""

    def __init__(self, summary: ShardSummary) -> None:
        self._summary = summary
        self._places: dict[str, int] = {}
        self._field_sets: dict[frozenset[str], int] = {}
        self._fields_of: list[frozenset[str]] = []
        self._key: str | None = None
        self._fields: list[str] = []
        # A fault in the tar may have removed a field from this sample, or from the next.
        self._damaged = self._next_is_damaged = False

    def add(self, key: str, name: str) -> None:
        if key != self._key:
            self._end_sample()
            self._key, self._damaged = key, self._next_is_damaged
        self._next_is_damaged = False
        if name in self._fields:
            self._report("repeated-field", f"its {name} comes twice, so webdataset raises")
            self._damaged = True
        else:
            self._fields.append(name)

    def add_fault(self, fault: tar.Fault) -> None:
        parts = key_and_field(fault.name or "")
        if parts:
            if parts[0] != self._key:
                self.add(*parts)
            self._damaged = True
        elif fault.kind not in (tar.JOINED, tar.LINK):
            self._damaged = self._next_is_damaged = True
        after = f"; the last key before it is {self._key}" if self._key and not fault.name else ""
        self._summary.report(parts[0] if parts else fault.name, fault.kind, fault.message + after)

    def finish(self) -> None:
        self._end_sample()
        summary, keys = self._summary, list(self._places)
        summary.packed_keys = zlib.compress(json.dumps(keys).encode(), 1)
        hashes = (hashlib.blake2b(k.encode(errors="surrogateescape"), digest_size=8) for k in keys)
        summary.hashes.frombytes(b"".join(each.digest() for each in hashes))

    def _end_sample(self) -> None:
        if self._key is None:
            return
        summary, fields = self._summary, frozenset(self._fields)
        if fields not in self._field_sets and _holds_several_samples(_generic_names(fields)):
            message = f"a key ends at the first dot, so {some(self._fields, 4)} are one sample"
            self._report("dotted-names", message)
        field_set = self._field_sets.setdefault(fields, len(self._field_sets))
        if field_set == len(summary.field_sets):
            summary.field_sets.append(fields)
        place = self._places.setdefault(self._key, len(self._places))
        self._fields = []
        if place == len(self._fields_of):
            summary.samples += 1
            self._fields_of.append(summary.field_sets[field_set])
            summary.field_set_of.append(-1 if self._damaged else field_set)
        elif _generic_names(fields) & _generic_names(self._fields_of[place]):
            summary.samples += 1
            self._report("repeated-key", "an earlier sample of this shard has the same key")
        else:
            summary.field_set_of[place] = -1
            self._report("split-sample", "its members are not adjacent, so readers split it")

    def _report(self, kind: str, message: str) -> None:
        self._summary.report(self._key, kind, message)
