"""Count the files that are not read, by extension."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.words import some

# Labels, captions and lists. Data sets have many, and they hold no pixels.
ANNOTATIONS = frozenset(
    f".{ending}"
    for ending in ("txt", "json", "jsonl", "xml", "csv", "tsv", "yaml", "yml", "md", "cls")
)
NO_EXTENSION, OTHERS = "(none)", "(other)"
# Names such as `part.00001` would each be an extension of their own.
_MOST_EXTENSIONS = 100


def ending_of(name: str) -> str:
    return os.path.splitext(name)[1].lower() or NO_EXTENSION


@dataclass
class Unread:
    counts: Counter[str] = field(default_factory=Counter)
    # The size of those that are not annotations.
    size: int = 0

    def add(self, name: str, size: int) -> None:
        ending = ending_of(name)
        is_known = ending in self.counts or len(self.counts) < _MOST_EXTENSIONS
        self.counts[ending if is_known else OTHERS] += 1
        if ending not in ANNOTATIONS:
            self.size += size

    def update(self, other: "Unread") -> None:
        self.counts += other.counts
        self.size += other.size


def describe(counts: Mapping[str, int]) -> str:
    """List the most common extensions, as in `50 .heic, 2 .txt`."""
    names = {NO_EXTENSION: "without an extension", OTHERS: "with other extensions"}
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return some([f"{count:,} {names.get(ending, ending)}" for ending, count in ordered], 8)
