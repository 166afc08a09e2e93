"""Store what a command answered, so that `report` can show it again.

The file lies in the folder of the command's run. A search keeps no run, so its answer lies alone.
"""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from harness import stored_formats
from harness.errors import DamagedFileError
from harness.packages.cache import write_atomically
from harness.redaction import redact_json
from harness.results import store

T = TypeVar("T")

ANSWER = "answer.json"


class AnswerKind(StrEnum):
    """The commands whose answer is more than the report of a run."""

    TUNE = "tune"
    AUDIT = "audit"
    UPGRADE = "upgrade"
    BISECT = "bisect"
    EXPLAIN = "explain"


class Answer(NamedTuple):
    kind: AnswerKind
    # A JSON object. Each command has its own type for it.
    content: Any


def write_answer(folder: Path, answer: Answer) -> None:
    stored = {
        "format": stored_formats.ANSWER.number,
        "command": answer.kind,
        "answer": redact_json(answer.content),
    }
    write_atomically(folder / ANSWER, json.dumps(stored, indent=1).encode())


def holds_answer(folder: Path) -> bool:
    return (folder / ANSWER).is_file()


def read_answer(folder: Path, parse: Callable[[Answer], T]) -> T | None:
    """Return what `parse` makes of the answer, or None if there is none that this release knows."""

    def parse_stored(stored: Any) -> T | None:
        if stored["command"] not in list(AnswerKind):
            return None  # A later release has more commands. Their runs can still be read.
        return parse(Answer(AnswerKind(stored["command"]), redact_json(stored["answer"])))

    if not holds_answer(folder):
        return None
    try:
        return stored_formats.ANSWER.read(folder / ANSWER, parse_stored)
    except OSError as error:
        cause = f"Cannot read {folder / ANSWER}: {error}"
        raise DamagedFileError(cause, stored_formats.ANSWER.if_damaged) from None


def find_search(path: Path) -> Path | None:
    """Return the search at `path` or, in a folder of results that has no run, the latest one."""
    folder = path.parent if path.name == ANSWER else path
    if store.holds_run(folder) or store.runs_in(folder):
        return None
    if holds_answer(folder):
        return folder
    # The name of each folder begins with its date and time.
    return max((file.parent for file in folder.glob(f"*/{ANSWER}")), default=None)
