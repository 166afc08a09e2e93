"""Find the regressions in a run's document, and decide whether they fail the run."""

from collections.abc import Iterator

from harness import words
from harness.analysis.changes import Side, find_changes
from harness.analysis.document.build import describe
from harness.analysis.document.types import Document, Regression, ResultRow, Upgrade
from harness.analysis.run import RunAnalysis
from harness.report import phrases
from harness.results.kinds import BROKEN, ChangeKind, Status
from harness.results.plan import Plan


def gated_document(analysis: RunAnalysis) -> Document:
    """Return the run's document, with the verdict of its gate."""
    plan, document = analysis.run.plan, describe(analysis)
    if plan.gate:
        found = [row for row in find_regressions(plan, document) if row["kind"] in plan.gate]
        passed = all(row["accepted"] is not None for row in found)
        document["gate"] = {"fail_on": plan.gate, "passed": passed, "regressions": found}
    return document


def find_regressions(plan: Plan, document: Document) -> list[Regression]:
    """List the regressions of every kind. An upgrade compares each cell with its former self."""
    upgrade = document["upgrade"]
    results = upgrade["results"] if upgrade else document["results"]
    by_pair = {(row["cell"], row["case"]): row for row in results}
    statuses = {cell["id"]: cell["status"] for cell in document["cells"]}
    found = list(_broken_moves(plan, document, upgrade) if upgrade else _broken(plan, document))
    for row in results:
        cell, against, case = row["cell"], row["against"], row["case"]
        for kind, message in _regressions(row, by_pair[against, case], plan.upgrade):
            # A broken cell is reported once, and a run that stopped early has skipped cases.
            if kind == ChangeKind.ERROR and statuses.get(cell) in BROKEN:
                continue
            judged = document["complete"] and statuses.get(cell) == Status.OK
            if row["status"] != Status.SKIPPED or judged:
                found.append(_regression(plan, kind, cell, against, case, message))
    return found


def is_wrong(plan: Plan, document: Document) -> bool:
    """Decide whether the run's exit status is 1. A failure counts with or without a gate."""
    broken = [cell["id"] for cell in document["cells"] if cell["status"] in BROKEN]
    if document["gate"] is None:
        return bool(broken) or any(row["status"] in BROKEN for row in document["results"])
    errors = (row for row in find_regressions(plan, document) if row["kind"] == ChangeKind.ERROR)
    return (
        not document["gate"]["passed"]
        or any(row["accepted"] is None for row in errors)
        or any(_accepted(plan, cell, None) is None for cell in broken)
    )


def _regressions(
    row: ResultRow, other: ResultRow, upgrade: bool
) -> Iterator[tuple[ChangeKind, str]]:
    before, after = (Side(side["status"], side["peak_bytes"]) for side in (other, row))
    changes = find_changes(before, after, row["verdict"], row["output_changed"])
    # Outside an upgrade every failure counts, also in the baseline, and a cell may skip a case.
    if changes.status == ChangeKind.ERROR if upgrade else after.status == Status.FAILED:
        prefix = "it no longer runs: " if after.status == Status.SKIPPED else ""
        yield ChangeKind.ERROR, f"{prefix}{row['reason']}"
    if changes.time == ChangeKind.SLOWER:
        times = " against ".join(words.duration(side["seconds"]) for side in (row, other))
        yield ChangeKind.SLOWER, f"takes {phrases.ratio(row)} times as long: {times}"
    if changes.output:
        yield ChangeKind.OUTPUT, f"the output differs: {phrases.difference(row)}"
    if changes.memory == ChangeKind.MEMORY:
        sizes = " against ".join(words.memory(side.peak_bytes) for side in (after, before))
        yield ChangeKind.MEMORY, f"the peak memory is {sizes}"


def _broken(plan: Plan, document: Document) -> Iterator[Regression]:
    for cell in document["cells"]:
        if cell["status"] in BROKEN:
            yield _cell_error(plan, cell["id"], plan.baseline, cell["reason"])


def _broken_moves(plan: Plan, document: Document, upgrade: Upgrade) -> Iterator[Regression]:
    """Yield an error for each move that broke its cell, or that a later run could judge.

    A former self that never loaded will not load next time, so it does not hold the lock back.
    One that loaded and then died may work next time, so it does.
    """
    cells = {cell["id"]: cell for cell in (*document["cells"], *upgrade["cells"])}
    for name, former_name in plan.moved.items():
        now, former = cells[name], cells[former_name]
        died = former["status"] == Status.FAILED and former["loaded"]["python"] is not None
        if now["status"] in BROKEN and (former["status"] == Status.OK or died):
            yield _cell_error(plan, name, former_name, now["reason"])
        elif died:
            message = f"the move was not judged, as {former['reason']}"
            yield _cell_error(plan, former_name, former_name, message)


def _cell_error(plan: Plan, cell: str, against: str, reason: str | None) -> Regression:
    return _regression(plan, ChangeKind.ERROR, cell, against, None, reason or "")


def _regression(
    plan: Plan, kind: ChangeKind, cell: str, against: str, case: str | None, message: str
) -> Regression:
    accepted = _accepted(plan, cell, case)
    return Regression(
        kind=kind, cell=cell, against=against, case=case, message=message, accepted=accepted
    )


def _accepted(plan: Plan, cell: str, case: str | None) -> str | None:
    """Return the reason that `accept` gives. A floating cell also matches by its pinned id."""
    if not plan.accept:
        return None
    names = [cell, *(planned.pinned for planned in plan.cells if planned.id == cell)]
    return next((entry.reason for entry in plan.accept if entry.covers(names, case)), None)
