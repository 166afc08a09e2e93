"""A folder of runs as a row of nights: each run's summary, and each cell under one lasting name."""

import contextlib
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from harness.analysis.document.build import describe
from harness.analysis.moves import successors
from harness.analysis.run import RunAnalysis
from harness.analysis.summary import summarize
from harness.errors import InputError
from harness.progress import Progress
from harness.results import store
from harness.results.run import PlannedCell
from harness.results.summary import COLUMNS, SUMMARY, read_summary, write_summary


class Reading(NamedTuple):
    cell: str
    against: str
    case: str
    status: str
    seconds: float | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    verdict: str | None
    output_changed: bool | None

    @property
    def error(self) -> float | None:
        """Of the log ratio. An interval of few rounds is wider than this assumes, which is safe."""
        if self.ratio_low and self.ratio_high:
            return math.log(self.ratio_high / self.ratio_low) / 4
        return None


@dataclass
class Night:
    folder: Path
    created: str
    # Ratios are comparable within one kind of CPU, and times within one machine.
    cpu: str
    machine: str
    threshold: float
    fingerprints: dict[str, str]
    cells: dict[str, PlannedCell]
    formers: dict[str, PlannedCell]
    results: list[Reading]
    upgrade: list[Reading]
    # For each id, the one that the cell had first, before any edit of its versions.
    lineage: dict[str, str]


def read_nights(folder: Path, progress: Progress) -> list[Night]:
    """Whole runs alone, from the oldest. One that cannot be read is named, and passed over."""
    found = (path.parent for name in (store.PLAN, SUMMARY) for path in folder.glob(f"*/{name}"))
    folders = sorted(set(found))
    nights: list[Night] = []
    known: dict[str, list[PlannedCell]] = {}
    with progress.task("Reading the runs", len(folders)) as advance:
        for run in folders:
            try:
                nights += _night(run, known)
            except InputError as error:
                if "newer imgmatrix" in error.cause:
                    raise
                progress.say(f"Left out: {error.cause}")
            except (KeyError, TypeError, ValueError) as error:
                progress.say(f"Left out: {run / SUMMARY} is damaged: {error!r}")
            advance(1)
    if not nights:
        raise InputError(
            f"There is no whole run in {folder}.",
            "Name a folder that holds runs' folders. The parts of a sharded run need `merge`.",
        )
    nights.sort(key=lambda night: night.created)
    lineage: dict[str, str] = {}
    for earlier, night in zip([nights[0], *nights], nights, strict=False):
        edits = successors(list(earlier.cells.values()), list(night.cells.values()))
        night.lineage = {c: lineage.get(edits.get(c, c), c) for c in night.cells}
        lineage |= night.lineage
    return nights


def _night(folder: Path, known: dict[str, list[PlannedCell]]) -> Iterator[Night]:
    summary = read_summary(folder)
    if summary is None:
        run = store.read(folder)
        summary = summarize(run, describe(RunAnalysis(run)))
        with contextlib.suppress(OSError):
            write_summary(folder, summary)
    if summary["whole"]:
        machines = summary["machines"]
        yield Night(
            folder=folder,
            created=summary["created"],
            cpu=" + ".join(sorted({_cpu(machine) for machine in machines})),
            machine=" ".join(sorted(str(machine.get("id")) for machine in machines)),
            threshold=summary["threshold"],
            fingerprints=summary["fingerprints"],
            cells={cell["id"]: _cell(cell, known) for cell in summary["cells"]},
            formers={cell["id"]: _cell(cell, known) for cell in summary["formers"]},
            results=list(map(_reading, summary["results"])),
            upgrade=list(map(_reading, summary["upgrade"])),
            lineage={},
        )


def _cpu(machine: dict[str, Any]) -> str:
    """Virtual machines hide the model's name, but not its number."""
    return f"{machine.get('cpu')} ({machine.get('cpu_id', '?')}, {machine.get('cores')} cores)"


def _cell(stored: dict[str, Any], known: dict[str, list[PlannedCell]]) -> PlannedCell:
    """Most nights repeat the last one's cells, and share them."""
    cell, earlier = PlannedCell(**stored), known.setdefault(stored["id"], [])
    if earlier[-1:] != [cell]:
        earlier.append(cell)
    return earlier[-1]


def _reading(row: list[Any]) -> Reading:
    return Reading._make((*map(sys.intern, row[:3]), *row[3 : len(COLUMNS)]))
