"""The kinds of problem and note, their cures, and the list that gathers them."""

import threading
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

_REWRITE = "Download or copy the shard again, or write it anew."
_REPLACE = "Replace the file from its source, or drop the sample."
PROBLEMS = {
    "missing-shard": "Fetch the shard, or correct the pattern.",
    "unreadable": "Check its permissions and where it links to. If it is damaged, fetch it again.",
    "not-a-tar": "A failed download may leave an error page. Fetch the shard again.",
    "cut": _REWRITE,
    "damaged-header": _REWRITE,
    "joined": "Keep them as two shards, or join them with `tar --concatenate`.",
    "empty-shard": "Remove it from the pattern, or write it anew.",
    "too-large": "Drop the sample, or store a smaller file.",
    "link": "Write the shard with `tar --dereference --hard-dereference`.",
    "macos-file": "Delete such files, and on macOS write shards with COPYFILE_DISABLE=1.",
    "hidden-file": "Write the shard without it.",
    "split-sample": "Write the members of a sample side by side, as `tar --sort=name` does.",
    "repeated-field": "Give each sample a key of its own, with no dot in its base name.",
    "repeated-key": "Drop the copy, or give each sample a key of its own.",
    "missing-field": "Add the field, or drop the sample.",
    "bad-label": "Write the class as a whole number in ASCII digits.",
    "bad-json": "Write the field anew, or drop the sample.",
    "empty-file": _REPLACE,
    "undecodable": f"{_REPLACE} LOAD_TRUNCATED_IMAGES would only hide it.",
    "too-many-pixels": "Scale the image down, or drop the sample.",
    "cells-disagree": "Encode it anew as a plain RGB JPEG or PNG, or keep to the cells that agree.",
    "decoders-disagree": "Encode it anew as a plain RGB JPEG or PNG, or keep to one decoder.",
    "cell-failed": "`imgmatrix build` tells more. Nothing was decoded in this cell.",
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
    "ignored-file": "Readers pass over it. Give it a key and an extension if it is data.",
    "rare-field": "Read it with get(), since most samples lack it.",
    "dotted-names": "Take the dots out of the names, but for the one before the extension.",
    "no-images": "Only the structure was checked. Unpack what holds the images, and check that.",
    "keys-restart": "Tell samples apart by `__url__` and `__key__` together.",
    "cell-skipped": "Nothing was decoded in this cell.",
}
# Of each kind, this many are listed. All are counted.
MOST_PROBLEMS, MOST_NOTES = 100_000, 1000


class Finding(NamedTuple):
    shard: str | None
    key: str | None
    kind: str
    message: str


class Findings:
    """Threads may share it."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._listed: list[Finding] = []
        self._mutex = threading.Lock()

    def add(self, found: Iterable[Finding]) -> None:
        for finding in found:
            with self._mutex:
                self.counts[finding.kind] += 1
                most = MOST_NOTES if finding.kind in NOTES else MOST_PROBLEMS
                if self.counts[finding.kind] <= most:
                    self._listed.append(finding)

    def rows(self, cures: dict[str, str]) -> list[dict[str, Any]]:
        """Of the kinds that `cures` has, in an order that does not depend on the threads."""
        own = (finding for finding in self._listed if finding.kind in cures)
        return [
            {**finding._asdict(), "cure": cures[finding.kind]}
            for finding in sorted(own, key=lambda f: (f.shard or "", f.key or "", *f[2:]))
        ]
