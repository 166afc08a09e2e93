"""Which results are regressions, and whether they fail the run."""

from collections.abc import Iterator, Sequence

from harness import words
from harness.analysis import memory
from harness.analysis.document.build import describe
from harness.analysis.document.fields import Row
from harness.analysis.run import RunAnalysis
from harness.analysis.verdicts import SLOWER
from harness.report import phrases
from harness.results.run import FAILED, MISMATCH, OK, SKIPPED, Plan

ERROR = "error"
_BROKEN = (FAILED, MISMATCH)


def gated_document(analysis: RunAnalysis) -> Row:
    """Return the run's document, with the verdict of its gate."""
    plan, document = analysis.run.plan, describe(analysis)
    return document | {"gate": judge(plan, find_regressions(plan, document) if plan.gate else ())}


def find_regressions(plan: Plan, document: Row) -> list[Row]:
    """Of every kind. In an upgrade, only what a cell does worse than its former self."""
    results = (document["upgrade"] or document)["results"]
    by_pair = {(row["cell"], row["case"]): row for row in results}
    working = {cell["id"] for cell in document["cells"] if cell["status"] == OK}
    upgraded = working & plan.moved.keys() if document["complete"] else set()
    broken = {cell["id"] for cell in document["cells"] if cell["status"] in _BROKEN}
    found = list(_of_moves(plan, document) if plan.upgrade else _of_cells(plan, document))
    for row in results:
        other = by_pair[row["against"], row["case"]]
        if row["status"] == FAILED and row["cell"] not in broken:
            if not plan.upgrade or other["status"] == OK:
                found.append(_of_result(ERROR, row, row["reason"]))
        elif row["status"] == other["status"] == OK:
            found += (_of_result(kind, row, message) for kind, message in _changes(row, other))
        elif row["cell"] in upgraded and (row["status"], other["status"]) == (SKIPPED, OK):
            found.append(_of_result(ERROR, row, f"it no longer runs: {row['reason']}"))
    return [{**row, "accepted": _accepted(plan, row["cell"], row["case"])} for row in found]


def _of_cells(plan: Plan, document: Row) -> Iterator[Row]:
    for cell in document["cells"]:
        if cell["status"] in _BROKEN:
            yield _regression(ERROR, cell["id"], plan.baseline, None, cell["reason"])


def _of_moves(plan: Plan, document: Row) -> Iterator[Row]:
    """A former self that never loaded gives nothing to compare with, on this night or any other.

    One that loaded and then died does, so the lock must wait for a night on which it lives.
    """
    cells = {cell["id"]: cell for cell in (*document["cells"], *document["upgrade"]["cells"])}
    for name, former_name in plan.moved.items():
        now, former = cells[name], cells[former_name]
        died = former["status"] == FAILED and former["loaded"]["python"] is not None
        if now["status"] in _BROKEN and (former["status"] == OK or died):
            yield _regression(ERROR, name, former_name, None, now["reason"])
        elif died:
            message = f"the move was not judged, as {former['reason']}"
            yield _regression(ERROR, former_name, former_name, None, message)


def judge(plan: Plan, found: Sequence[Row]) -> Row | None:
    if not plan.gate:
        return None
    counted = [row for row in found if row["kind"] in plan.gate]
    return {
        "fail_on": plan.gate,
        "passed": all(row["accepted"] is not None for row in counted),
        "regressions": counted,
    }


def is_wrong(plan: Plan, document: Row) -> bool:
    """Whether the run's exit status is 1. Failures count without a gate, or beside one."""
    if document["gate"] is None:
        rows = (*document["cells"], *document["results"])
        return any(row["status"] in _BROKEN for row in rows)
    broken = (cell["id"] for cell in document["cells"] if cell["status"] in _BROKEN)
    errors = (row for row in find_regressions(plan, document) if row["kind"] == ERROR)
    return (
        not document["gate"]["passed"]
        or any(row["accepted"] is None for row in errors)
        or any(_accepted(plan, cell, None) is None for cell in broken)
    )


def _changes(row: Row, other: Row) -> Iterator[tuple[str, str]]:
    if row["verdict"] == SLOWER:
        times = (words.duration(side["seconds"]) for side in (row, other))
        yield SLOWER, "takes {} times as long: {} against {}".format(phrases.ratio(row), *times)
    if row["output_changed"]:
        yield "output", f"the output differs: {phrases.difference(row)}"
    if memory.grew(other["peak_bytes"], row["peak_bytes"]):
        sizes = (words.memory(side["peak_bytes"]) for side in (row, other))
        yield "memory", "the peak memory is {} against {}".format(*sizes)


def _of_result(kind: str, row: Row, message: str) -> Row:
    return _regression(kind, row["cell"], row["against"], row["case"], message)


def _regression(kind: str, cell: str, against: str, case: str | None, message: str) -> Row:
    return {"kind": kind, "cell": cell, "against": against, "case": case, "message": message}


def _accepted(plan: Plan, cell: str, case: str | None) -> str | None:
    """The reason that `accept` gives. A floating cell also goes by the releases that it has."""
    if not plan.accept:
        return None
    names = [cell, *(planned.pinned for planned in plan.cells if planned.id == cell)]
    return next((entry.reason for entry in plan.accept if entry.covers(names, case)), None)
