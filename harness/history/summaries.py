"""Read a folder of nightly runs from their summaries."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.document.build import describe
from harness.analysis.moves import successors
from harness.analysis.run import RunAnalysis
from harness.analysis.summary import summarize
from harness.errors import InputError, NewerFormatError
from harness.progress import Progress
from harness.results import store
from harness.results.plan import Machine, PlannedCell
from harness.results.summary import SUMMARY, Summary, read_summary, write_summary
from harness.results.summary import Reading as Reading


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
    # For each cell, the id that it had before any edit of its versions.
    first_ids: dict[str, str] = field(default_factory=dict)


def read_nights(folder: Path, progress: Progress) -> list[Night]:
    """Read the whole runs, from the oldest. Report and skip a run that cannot be read."""
    found = (path.parent for name in (store.PLAN, SUMMARY) for path in folder.glob(f"*/{name}"))
    folders = sorted(set(found))
    nights: list[Night] = []
    latest: dict[str, PlannedCell] = {}
    with progress.task("Reading the runs", len(folders)) as advance:
        for run in folders:
            try:
                if (summary := read_summary(run) or _summarize(run)).whole:
                    nights.append(_night(run, summary, latest))
            except NewerFormatError:
                raise
            except InputError as error:
                progress.say(f"Left out: {error.cause}")
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                progress.say(f"Left out: {run} is damaged: {error!r}")
            advance(1)
    if not nights:
        raise InputError(
            f"There is no whole run in {folder}.",
            "Name a folder that holds runs' folders. The parts of a sharded run need `merge`.",
        )
    nights.sort(key=lambda night: night.created)
    first_ids: dict[str, str] = {}
    for earlier, night in zip([nights[0], *nights], nights, strict=False):
        edits = successors(list(earlier.cells.values()), list(night.cells.values()))
        night.first_ids = {c: first_ids.get(edits.get(c, c), c) for c in night.cells}
        first_ids |= night.first_ids
    return nights


def _summarize(folder: Path) -> Summary:
    run = store.read(folder)
    summary = summarize(run, describe(RunAnalysis(run)))
    with contextlib.suppress(OSError):
        write_summary(folder, summary)
    return summary


def _night(folder: Path, summary: Summary, latest: dict[str, PlannedCell]) -> Night:
    """Make a night. To save memory and time, it shares the cells that have not changed."""

    def shared(cells: list[PlannedCell]) -> dict[str, PlannedCell]:
        latest.update({cell.id: cell for cell in cells if latest.get(cell.id) != cell})
        return {cell.id: latest[cell.id] for cell in cells}

    return Night(
        folder=folder,
        created=summary.created,
        cpu=" + ".join(sorted(set(map(_cpu, summary.machines)))),
        machine=" ".join(sorted(str(machine.get("id")) for machine in summary.machines)),
        threshold=summary.threshold,
        fingerprints=summary.fingerprints,
        cells=shared(summary.cells),
        formers=shared(summary.formers),
        results=summary.results,
        upgrade=summary.upgrade,
    )


def _cpu(machine: Machine) -> str:
    """Name a kind of CPU. Virtual machines hide the model's name, but not its number."""
    return f"{machine.get('cpu')} ({machine.get('cpu_id', '?')}, {machine.get('cores')} cores)"
