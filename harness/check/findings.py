"""Define the kinds of problem and note, each with its fix, and collect the findings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, NotRequired, TypedDict

_REWRITE = "Download or copy the shard again, or rewrite it."
_REPLACE = "Replace the file from its source, or drop the sample."
PROBLEMS = {
    "missing-shard": "Fetch the shard, or correct the pattern.",
    "unreadable": "Check its permissions and where it links to. If it is damaged, fetch it again.",
    "not-a-tar": "A failed download may leave an error page. Fetch the shard again.",
    "cut": _REWRITE,
    "damaged-header": _REWRITE,
    "joined": "Keep them as two shards, or join them with `tar --concatenate`.",
    "empty-shard": "Remove it from the pattern, or rewrite it.",
    "too-large": "Drop the sample, or store a smaller file.",
    "link": "Write the shard with `tar --dereference --hard-dereference`.",
    "macos-file": "Delete such files, and on macOS write shards with COPYFILE_DISABLE=1.",
    "hidden-file": "Write the shard without it.",
    "split-sample": "Write a sample's members one after another, as `tar --sort=name` does.",
    "repeated-field": "Give each sample a key of its own, with no dot in its base name.",
    "repeated-key": "Drop the copy, or give each sample a key of its own.",
    "missing-field": "Add the field, or drop the sample.",
    "bad-label": "Write the class as a whole number in ASCII digits.",
    "bad-json": "Rewrite the field, or drop the sample.",
    "empty-file": _REPLACE,
    "undecodable": f"{_REPLACE} LOAD_TRUNCATED_IMAGES would only hide it.",
    "too-many-pixels": "Scale the image down, or drop the sample.",
    "cells-disagree": "Save it as a plain RGB JPEG or PNG, or use only cells that agree.",
    "decoders-disagree": "Save it as a plain RGB JPEG or PNG, or use only one decoder.",
    "cell-failed": "Nothing was decoded in this cell. Run `imgmatrix build` to see why.",
}
_TO_RGB = "Call convert('RGB'), or pass ImageReadMode.RGB."
NOTES = {
    "cmyk": "Call convert('RGB'). Older torchvisions cannot decode it, and newer ones differ.",
    "grey": _TO_RGB,
    "palette": _TO_RGB,
    "alpha": "convert('RGB') drops the alpha. Paste it on a background if that matters.",
    "16-bit": "Scale it to 8 bits yourself: PIL's convert clips, and torchvision keeps 16.",
    "exif-rotation": "Loaders ignore the tag. Call ImageOps.exif_transpose, or store it upright.",
    "wrong-extension": "Rename it. Decoders that go by the name, such as decode_jpeg, will fail.",
    "progressive": "It decodes more slowly. `jpegtran` makes it baseline with no loss.",
    "ignored-file": "Readers skip it. Give it a key and an extension if it is data.",
    "rare-field": "Read it with get(), since most samples lack it.",
    "dotted-names": "Remove the dots from the names, except the one before the extension.",
    "no-images": "Only the structure was checked. Unpack the images, and check them.",
    "keys-restart": "Tell samples apart by `__url__` and `__key__` together.",
    "cell-skipped": "Nothing was decoded in this cell.",
}
# How many findings of each kind are listed. All are counted.
_MOST_LISTED = dict.fromkeys(PROBLEMS, 100_000) | dict.fromkeys(NOTES, 1000)


class Finding(NamedTuple):
    shard: str | None
    key: str | None
    kind: str
    message: str


class FindingRow(TypedDict):
    shard: str | None
    key: str | None
    kind: str
    message: str
    cure: str


class CheckReport(TypedDict):
    format: int
    samples: int
    shards: int
    decoded: bool
    problems: list[FindingRow]
    notes: list[FindingRow]
    counts: dict[str, int]
    cells: NotRequired[list[str]]


class Findings:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._listed: list[Finding] = []

    def add(self, found: Iterable[Finding]) -> None:
        for finding in found:
            self.counts[finding.kind] += 1
            if self.counts[finding.kind] <= _MOST_LISTED[finding.kind]:
                self._listed.append(finding)

    def rows(self, fixes: Mapping[str, str]) -> list[FindingRow]:
        """Return the findings of the kinds in `fixes`, sorted by place."""
        ordered = sorted(self._listed, key=lambda f: (f.shard or "", f.key or "", *f[2:]))
        return [
            FindingRow(shard=shard, key=key, kind=kind, message=message, cure=fixes[kind])
            for shard, key, kind, message in ordered
            if kind in fixes
        ]
