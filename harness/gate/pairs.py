"""List the results that a gate compares, and match its findings with `accept`."""

from collections.abc import Iterator

from harness.analysis.changes import Side
from harness.analysis.document.types import Document, ResultRow
from harness.results.kinds import Status
from harness.results.plan import Plan
from harness.results.run import Run


def gated_rows(document: Document) -> list[ResultRow]:
    """Return the results against the baseline or, in an upgrade, against each former self."""
    return document["upgrade"]["results"] if document["upgrade"] else document["results"]


def sides(run: Run, row: ResultRow) -> Iterator[Side]:
    """Yield the side that a result is compared with, and then its own."""
    for cell in (row["against"], row["cell"]):
        pair = cell, row["case"]
        if (status := run.case_status(*pair).status) == Status.OK:
            peak = run.peak_bytes(pair, beside=row["cell"])
            yield Side(status, peak, run.cases[pair].get("growth_bytes"))
        else:
            yield Side(status)


def accepted(plan: Plan, cell: str, case: str | None) -> str | None:
    """Return the reason that `accept` gives. A floating cell also matches by its pinned id."""
    if not plan.accept:
        return None
    names = [cell, *(planned.pinned for planned in plan.cells if planned.id == cell)]
    return next((entry.reason for entry in plan.accept if entry.covers(names, case)), None)
