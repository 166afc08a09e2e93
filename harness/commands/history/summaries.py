"""Read a folder of nightly runs from their summaries."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.document.build import describe
from harness.analysis.document.summary import summarize
from harness.analysis.run import RunAnalysis
from harness.analysis.successors import successors
from harness.errors import InputError, NewerFormatError
from harness.probe.protocol.outputs import StageOutput
from harness.progress import Progress
from harness.results import store
from harness.results.plan import Machine, PlannedCell
from harness.results.summary import SUMMARY, NightlyResult, Summary, read_summary, write_summary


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
    results: list[NightlyResult]
    upgrade: list[NightlyResult]
    # For each cell, the id that it had before any edit of its versions.
    first_ids: dict[str, str] = field(default_factory=dict)
    tolerance: float = 0
    # By the `output` of a reading. All nights share one mapping.
    outputs: dict[str, StageOutput] = field(default_factory=dict)
    # In a sharded night: the CPU of each cell that only some of its runners measured.
    cpus: dict[str, str] = field(default_factory=dict)

    def cpu_of(self, cell: str) -> str:
        return self.cpus.get(cell, self.cpu)


def read_nights(folder: Path, progress: Progress) -> list[Night]:
    """Read the whole runs, from the oldest. Report and skip a run that cannot be read."""
    found = (path.parent for name in (store.PLAN, SUMMARY) for path in folder.glob(f"*/{name}"))
    folders = sorted(set(found))
    nights: list[Night] = []
    latest: dict[str, PlannedCell] = {}
    outputs: dict[str, StageOutput] = {}
    with progress.task("Reading the runs", len(folders)) as advance:
        for run in folders:
            try:
                summary = read_summary(run) or _summarize(run)
                if summary.whole:
                    nights.append(_night(run, summary, latest, outputs))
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
    _link_cells(nights)
    return nights


def _link_cells(nights: list[Night]) -> None:
    """Let a cell whose versions were edited continue the earlier one, unless a night has both."""
    ids_by_night = {frozenset(night.cells) for night in nights}
    first_ids: dict[str, str] = {}
    for earlier, night in zip([nights[0], *nights], nights, strict=False):
        if added := [cell for cell in night.cells if cell not in first_ids]:
            edits = successors(list(earlier.cells.values()), list(night.cells.values()))
            for cell in added:
                first = first_ids.get(edits.get(cell, cell), cell)
                earlier_ids = {name for name, own in first_ids.items() if own == first}
                shares_a_night = any(cell in ids and earlier_ids & ids for ids in ids_by_night)
                first_ids[cell] = cell if shares_a_night else first
        night.first_ids = {cell: first_ids[cell] for cell in night.cells}


def _summarize(folder: Path) -> Summary:
    run = store.read(folder)
    summary = summarize(run, describe(RunAnalysis(run)))
    with contextlib.suppress(OSError):
        write_summary(folder, summary)
    return summary


def _night(
    folder: Path, summary: Summary, latest: dict[str, PlannedCell], outputs: dict[str, StageOutput]
) -> Night:
    """Make a night. To save memory and time, it shares its cells and outputs with others."""

    def shared(cells: list[PlannedCell]) -> dict[str, PlannedCell]:
        latest.update({cell.id: cell for cell in cells if latest.get(cell.id) != cell})
        return {cell.id: latest[cell.id] for cell in cells}

    outputs |= summary.outputs
    return Night(
        folder=folder,
        created=summary.created,
        cpu=_cpus(summary.machines),
        machine=" ".join(sorted(str(machine.get("id")) for machine in summary.machines)),
        threshold=summary.threshold,
        fingerprints=summary.fingerprints,
        cells=shared(summary.cells),
        formers=shared(summary.formers),
        results=summary.results,
        upgrade=summary.upgrade,
        tolerance=summary.tolerance,
        outputs=outputs,
        cpus={
            cell: _cpus([summary.machines[place] for place in places])
            for cell, places in summary.measured_on.items()
        },
    )


def _cpus(machines: list[Machine]) -> str:
    return " + ".join(sorted(set(map(_cpu, machines))))


def _cpu(machine: Machine) -> str:
    """Name a kind of CPU. Virtual machines hide the model's name, but not its number."""
    return f"{machine.get('cpu')} ({machine.get('cpu_id', '?')}, {machine.get('cores')} cores)"
