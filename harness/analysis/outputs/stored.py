"""Store how a run's outputs differ, so that it can be judged without its pixels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import stored_formats
from harness.analysis.outputs.compare import Differences
from harness.packages.cache import digest, write_atomically
from harness.probe.protocol.outputs import StageOutput

FILE = "differences.json"
# The keys of a stage, and of a search's answer, that hold the values of an output.
_VALUES = ("text", "floats", "output", "images")


@dataclass(frozen=True)
class _StoredDifferences:
    format: int
    differences: dict[str, Differences]


def without_values(stored: object) -> object:
    """Return stages, or a search's answer, without what a case has returned or printed."""
    if isinstance(stored, list):
        return [without_values(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    # The keys of `files` are the names of the user's files.
    return {
        key: value if key == "files" else without_values(value)
        for key, value in stored.items()
        if key not in _VALUES
    }


def key_of(own: Sequence[StageOutput], other: Sequence[StageOutput], same_case: bool) -> str:
    return digest(without_values([list(own), list(other)]), same_case)


def read(folder: Path) -> dict[str, Differences]:
    """Return the stored comparisons by `key_of`. A run that has its pixels stores none."""
    if not (folder / FILE).exists():
        return {}
    return stored_formats.DIFFERENCES.read_as(folder / FILE, _StoredDifferences).differences


def write(folder: Path, differences: Mapping[str, Differences]) -> None:
    if differences:
        stored = _StoredDifferences(stored_formats.DIFFERENCES.number, dict(differences))
        plain = stored_formats.adapter(_StoredDifferences).dump_python(stored)
        write_atomically(folder / FILE, json.dumps(plain).encode())
