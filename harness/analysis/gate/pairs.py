"""List the results that a gate compares, and match its findings with `accept`."""

from collections.abc import Iterator

from harness.analysis.document.types import Document, ResultRow
from harness.results.kinds import ChangeKind
from harness.results.plan import Plan
from harness.results.run import Memory, ResultKey, Run


def gated_rows(document: Document) -> list[ResultRow]:
    """Return the results against the baseline or, in an upgrade, against each former self."""
    return document["upgrade"]["results"] if document["upgrade"] else document["results"]


def gated_pairs(run: Run) -> Iterator[tuple[ResultKey, ResultKey]]:
    """Yield the reference and the judged side of each of those results."""
    for case in run.plan.cases:
        if run.plan.upgrade:
            references = run.plan.moved
        else:
            references = dict.fromkeys(run.cells_with(case.id), run.against(case.id))
        for cell, reference in references.items():
            if cell != reference:
                yield (reference, case.id), (cell, case.id)


def memories(run: Run, row: ResultRow) -> tuple[Memory, Memory]:
    """Return the memory of the side that a result is compared with, and then its own."""
    cell, case = row["cell"], row["case"]
    return run.memory((row["against"], case), beside=cell), run.memory((cell, case))


def accepted(
    plan: Plan, cell: str, case: str | None, kind: ChangeKind, is_failure: bool = False
) -> str | None:
    """Return the reason that `accept` gives. A floating cell also matches by its pinned id."""
    entries = [entry for entry in plan.accept if entry.excuses(kind, is_failure)]
    if not entries:
        return None
    names = [cell, *(planned.pinned for planned in plan.cells if planned.id == cell)]
    return next((entry.reason for entry in entries if entry.covers(names, case)), None)
