"""The structure of one shard: its samples, and what is wrong with them short of decoding."""

import hashlib
import json
import os
import zlib
from array import array
from collections.abc import Callable, Iterator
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
_MARKS = 64
# Among a sample's fields, it stands for the extension of any image.
IMAGE = "<image>"


@dataclass
class Census:
    """What is kept of a shard until all are read: a few bytes for each sample."""

    shard: str
    findings: list[Finding] = field(default_factory=list)
    samples: int = 0
    # For each key, in order: its hash, and its place among `shapes`. -1 if a fault touches it.
    hashes: "array[int]" = field(default_factory=lambda: array("Q"))
    shape_of: "array[int]" = field(default_factory=lambda: array("i"))
    shapes: list[frozenset[str]] = field(default_factory=list)
    packed_keys: bytes = b""
    # Of the first members' sizes and content. They tell a copy from a shard numbered alike.
    marks: "array[int]" = field(default_factory=lambda: array("L"))

    def keys(self) -> list[str]:
        return list(json.loads(zlib.decompress(self.packed_keys))) if self.packed_keys else []


@lru_cache(1024)
def role(name: str) -> str:
    """A field's name, with any image's extension made alike."""
    ending = extension(name)
    return name.removesuffix(ending) + IMAGE if ending in IMAGE_FORMATS else name


def _roles(fields: frozenset[str]) -> frozenset[str]:
    return frozenset(map(role, fields))


def survey(shard: str, decode: Callable[[Encoded], None] | None = None) -> Census:
    """Without `decode`, no content is read but the labels."""
    census = Census(shard)
    if not os.path.isfile(shard):
        missing = not os.path.exists(shard)
        kind, why = (
            ("missing-shard", "does not exist") if missing else (tar.UNREADABLE, "is no file")
        )
        census.findings.append(Finding(shard, None, kind, f"the shard {why}"))
        return census
    read = {*_LABELS, *(("json", *IMAGE_FORMATS) if decode else ())}
    samples = _Samples(census)
    for entry in tar.scan(shard, lambda name: name.rpartition(".")[2].lower() in read):
        if isinstance(entry, tar.Fault):
            samples.interrupt(entry)
        elif parts := key_and_field(entry.name):
            samples.add(*parts)
            if len(census.marks) < _MARKS:
                census.marks.append(zlib.crc32(entry.data or b"%d" % entry.size))
            if trouble := _check_content(parts[1], entry):
                census.findings.append(Finding(shard, parts[0], *trouble))
            elif decode and entry.data and role(parts[1]).endswith(IMAGE):
                decode(Encoded(shard, parts[0], entry.name, entry.data))
        else:
            census.findings += _stray(shard, entry.name)
    samples.finish()
    if not census.samples and not any(f.key is None for f in census.findings):
        census.findings.append(Finding(shard, None, "empty-shard", "the shard has no sample"))
    return census


def _check_content(name: str, member: tar.Member) -> tuple[str, str] | None:
    ending = name.rpartition(".")[2]
    if ending in _LABELS:
        try:
            int(member.data or b"")
        except ValueError:
            return "bad-label", f"its {name} is {(member.data or b'')[:40]!r}, which is no number"
    elif not member.size and (ending in IMAGE_FORMATS or ending == "json"):
        return "empty-file", f"{member.name} has no bytes"
    elif member.size > tar.MAX_MEMBER_BYTES and ending in IMAGE_FORMATS:
        return tar.TOO_LARGE, tar.too_large(member.name, member.size).message
    elif ending == "json" and member.data:
        try:
            json.loads(member.data)
        except (ValueError, RecursionError) as error:
            return "bad-json", f"its {name} is not JSON: {error}"
    return None


def _are_several(roles: frozenset[str]) -> bool:
    """Whether the fields hold more than one image with a label of its own."""
    return sum(f"{name[:-3]}{IMAGE}" in roles for name in roles if name.endswith("cls")) > 1


def is_from_macos(name: str) -> bool:
    base = name.rpartition("/")[2]
    return base.startswith("._") or base == ".DS_Store" or "__MACOSX/" in name


def _stray(shard: str, name: str) -> Iterator[Finding]:
    folder, _, base = name.rpartition("/")
    if is_from_macos(name):
        harm = "which readers can take for a sample, splitting the real one around it"
        yield Finding(shard, name, "macos-file", f"{name} is macOS's metadata, {harm}")
    elif base.startswith(".") and folder.strip("./"):
        yield Finding(shard, name, "hidden-file", f"webdataset takes {name} for a sample")
    elif not name.startswith("__"):
        yield Finding(shard, name, "ignored-file", f"{name} belongs to no sample")


class _Samples:
    """Gathers adjacent members into samples, as readers do."""

    def __init__(self, census: Census) -> None:
        self._census = census
        self._places: dict[str, int] = {}
        self._shapes: dict[frozenset[str], int] = {}
        self._fields_of: list[int] = []
        self._key: str | None = None
        self._fields: list[str] = []
        # Whether a fault may have cost this sample a field, and whether it may the next.
        self._touched = self._touches_next = False

    def add(self, key: str, name: str) -> None:
        if key != self._key:
            self._close()
            self._key, self._touched = key, self._touches_next
        self._touches_next = False
        if name in self._fields:
            self._found("repeated-field", f"its {name} comes twice, at which webdataset raises")
            self._touched = True
        else:
            self._fields.append(name)

    def interrupt(self, fault: tar.Fault) -> None:
        parts = key_and_field(fault.name or "")
        if parts:
            if parts[0] != self._key:
                self.add(*parts)
            self._touched = True
        elif fault.kind not in (tar.JOINED, tar.LINK):
            self._touched = self._touches_next = True
        after = f"; the last key before it is {self._key}" if self._key and not fault.name else ""
        key = parts[0] if parts else fault.name
        self._census.findings.append(
            Finding(self._census.shard, key, fault.kind, fault.message + after)
        )

    def finish(self) -> None:
        self._close()
        census, keys = self._census, list(self._places)
        census.shapes = list(self._shapes)
        census.packed_keys = zlib.compress(json.dumps(keys).encode(), 1)
        encoded = (key.encode(errors="surrogateescape") for key in keys)
        census.hashes.frombytes(
            b"".join(hashlib.blake2b(k, digest_size=8).digest() for k in encoded)
        )

    def _close(self) -> None:
        if self._key is None:
            return
        census, fields = self._census, frozenset(self._fields)
        if fields not in self._shapes and _are_several(_roles(fields)):
            message = f"a key ends at the first dot, so {some(self._fields, 4)} are one sample"
            self._found("dotted-names", message)
        shape = self._shapes.setdefault(fields, len(self._shapes))
        place = self._places.setdefault(self._key, len(self._places))
        self._fields = []
        if place == len(self._fields_of):
            census.samples += 1
            self._fields_of.append(shape)
            census.shape_of.append(-1 if self._touched else shape)
        elif _roles(fields) & _roles(list(self._shapes)[self._fields_of[place]]):
            census.samples += 1
            self._found("repeated-key", "an earlier sample of this shard has the same key")
        else:
            census.shape_of[place] = -1
            self._found("split-sample", "its members are not adjacent, so readers give it in parts")

    def _found(self, kind: str, message: str) -> None:
        self._census.findings.append(Finding(self._census.shard, self._key, kind, message))
