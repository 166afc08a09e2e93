"""Store the few figures of a run that `history` needs, so that it need not read the whole run."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from harness.errors import DamagedFileError
from harness.packages.cache import write_atomically
from harness.probe.protocol.messages import StageOutput
from harness.results import store
from harness.results.kinds import Status, Verdict
from harness.results.plan import Machine, PlannedCell
from harness.versioned import read_versioned

FORMAT = 2
SUMMARY = "summary.json"
_IF_DAMAGED = "Restore it, or delete it."


class NightlyResult(NamedTuple):
    """One result. It is stored as a list. Its figures have the names of a document's `results`."""

    cell: str
    against: str
    case: str
    status: Status
    seconds: float | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    verdict: Verdict | None
    output_changed: bool | None
    # Format 1 has neither of these.
    growth_bytes: int | None = None
    output: str | None = None  # A key of the summary's `outputs`.


@dataclass(frozen=True)
class Summary:
    created: str
    whole: bool
    machines: list[Machine]
    threshold: float
    fingerprints: dict[str, str]
    cells: list[PlannedCell]
    formers: list[PlannedCell]
    results: list[NightlyResult]
    upgrade: list[NightlyResult]
    tolerance: float = 0
    # The last stage of each distinct output, with the hashes of its arrays.
    outputs: dict[str, StageOutput] = field(default_factory=dict)
    # The positions in `machines` for each cell that only some of them measured.
    measured_on: dict[str, list[int]] = field(default_factory=dict)


def write_summary(folder: Path, summary: Summary) -> None:
    head = {"format": FORMAT, "made_from": _checksums(folder), "columns": NightlyResult._fields}
    text = json.dumps(head | vars(summary), separators=(",", ":"), default=vars)
    write_atomically(folder / SUMMARY, text.encode())


def read_summary(folder: Path) -> Summary | None:
    """Return None if it must be made again from the run. It may also be all that is left of one."""
    path, has_run = folder / SUMMARY, store.holds_run(folder)

    def parse(stored: Any) -> Summary | None:
        is_current = stored["format"] == FORMAT
        if has_run and not (is_current and stored["made_from"] == _checksums(folder)):
            return None
        plain = ["created", "whole", "machines", "threshold", "fingerprints"]
        plain += ["tolerance", "outputs", "measured_on"] * is_current
        return Summary(
            **{key: stored[key] for key in plain},
            cells=[PlannedCell(**cell) for cell in stored["cells"]],
            formers=[PlannedCell(**cell) for cell in stored["formers"]],
            results=list(map(_reading, stored["results"])),
            upgrade=list(map(_reading, stored["upgrade"])),
        )

    try:
        return read_versioned(path, FORMAT, parse, _IF_DAMAGED)
    except (OSError, DamagedFileError) as error:
        if has_run:
            return None
        if isinstance(error, OSError):
            raise DamagedFileError(f"Cannot read {path}: {error}", _IF_DAMAGED) from None
        raise


def _reading(row: Any) -> NightlyResult:
    """Parse a row. Intern its ids, because a year of runs repeats them a million times."""
    cell, against, case, status, seconds, ratio, low, high, verdict, changed, *newer = row
    growth, output = newer[:2] or (None, None)
    ids = map(intern, (cell, against, case))
    figures = seconds, ratio, low, high, verdict and Verdict(verdict), changed, growth
    return NightlyResult._make((*ids, Status(status), *figures, output and intern(output)))


def _checksums(folder: Path) -> list[int]:
    """Identify the run by its content, because copies change the times of files."""
    return [zlib.crc32((folder / name).read_bytes()) for name in (store.PLAN, store.EVENTS)]
