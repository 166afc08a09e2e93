"""Take each regression of a run down to the first release that has it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from harness.analysis.run import RunAnalysis
from harness.errors import Error
from harness.gate.regressions import find_regressions, gated_document
from harness.matrix.cells import Cell
from harness.packages.indexes.releases import JPEGS
from harness.results.run import PlannedCell
from harness.runner.builder import CellBuilder
from harness.runner.run import Task
from harness.runner.torchdata import with_torchdata
from harness.search import bisect
from harness.search.evidence import FOUND, INCONCLUSIVE, RANGE, Row
from harness.search.options import TIME, Limits
from harness.search.terminal import findings

DEFAULT_SECONDS = 600
_AXES_PACKAGES = ("pillow", "pillow-simd", "torch", *JPEGS)
# The most that one comparison of times may have of the time that is left.
_SHARE = 1 / 4


def bisect_run(task: Task, builder: CellBuilder, budget: float | None) -> None:
    """Bisect each regression of a run, in the part of `budget` that its rounds have left."""
    run = task.recorder.run
    found = find_regressions(run.plan, gated_document(RunAnalysis(run)))
    found = [row for row in found if not run.plan.gate or row["kind"] in run.plan.gate]
    left = budget - sum(event["seconds"] for event in run.rounds) if budget else DEFAULT_SECONDS
    bisect_regressions(task, found, builder, left)


def bisect_regressions(
    task: Task, regressions: Sequence[Row], builder: CellBuilder, seconds: float
) -> None:
    """Each search is recorded in the run, also one that there was no time for."""
    deadline, plan = time.monotonic() + seconds, task.recorder.run.plan
    planned = {cell.id: cell for cell in (*plan.cells, *plan.formers)}
    named = [Requirement(text).name for text in task.locked.matrix.requirements]
    done = {(e["kind"], e["cell"], e["case"]) for e in task.recorder.run.bisections}
    queues: dict[object, list[tuple[Row, list[tuple[str, str, str]]]]] = {}
    for row in regressions:
        if row["case"] and row["accepted"] is None and _identity(row) not in done:
            suspects = list(_suspects(planned[row["against"]], planned[row["cell"]], named))
            queues.setdefault((row["kind"], *suspects), []).append((row, suspects))
    # One regression of each move comes first. The others mostly have the same answer.
    ranked = (
        (place, row, suspects)
        for queue in queues.values()
        for place, (row, suspects) in enumerate(queue)
    )
    settled = set()
    for place, row, suspects in sorted(ranked, key=lambda item: item[0]):
        if (row["kind"], *suspects) in settled or (place and time.monotonic() > deadline):
            continue
        for suspect in suspects:
            found = _search(task, row, suspect, builder, deadline)
            task.recorder.record("bisect", kind=row["kind"], cell=row["cell"], **found)
            if found["outcome"] in (FOUND, RANGE):
                if found["releases"] == 2 and len(suspects) == 1:
                    settled.add((row["kind"], *suspects))
                break


def _identity(row: Row) -> tuple[str, str, str]:
    return row["kind"], row["cell"], row["case"]


def _suspects(
    good: PlannedCell, bad: PlannedCell, named: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """The package and the two releases of each move, if the cells differ in releases alone."""
    packages = [[name for name in _AXES_PACKAGES if name in cell.releases] for cell in (good, bad)]
    alike = good.variables == bad.variables and good.axes["simd"] == bad.axes["simd"]
    # Between two commits, `git bisect` is the tool.
    alike &= good.releases.get("source") == bad.releases.get("source")
    if alike and packages[0] == packages[1]:
        for name in (*packages[0], *named):
            before, after = good.releases.get(name), bad.releases.get(name)
            if before and after and before != after:
                yield name, before, after


def _search(
    task: Task, row: Row, suspect: tuple[str, str, str], builder: CellBuilder, deadline: float
) -> Row:
    matrix, lock = task.locked.matrix, task.locked.lock
    cell: Cell = next(cell for cell in task.recipes if cell.id == row["cell"])
    case = next(case for case in task.cases if case.id == row["case"])
    if case.params.get("reader") == "torchdata":
        requirements = with_torchdata(cell, matrix.requirements, lock)
        matrix = replace(matrix, packages=tuple(requirements), suites={})
    left = deadline - time.monotonic()
    on = TIME if row["kind"] == "slower" else row["kind"]
    budget = max(1, round(_SHARE * left)) if on == TIME and _SHARE * left < 45 else None
    request = bisect.Request(
        *suspect,
        case=case,
        on=on,
        start=(matrix, cell),
        limits=Limits(matrix.threshold, matrix.tolerance, budget, task.effort.pace.timeout),
        arguments=["-f", str(matrix.path), "--case", case.id, "--cell", cell.id],
        lock=lock,
        deadline=deadline,
    )
    why = "The budget was spent before this search."
    if left > 0:
        try:
            found = bisect.bisect(request, builder)
        except Error as error:
            why = f"The search failed: {error.cause}"
        else:
            return found | {"summary": " ".join((*findings(found), *found["notes"]))}
    asked = dict(zip(("package", "good", "bad"), suspect, strict=True))
    unsearched: Row = {"outcome": INCONCLUSIVE, "changes": [], "on": on, "case": case.id}
    return unsearched | asked | {"summary": why, "command": bisect.command(request)}
