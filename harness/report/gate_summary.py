"""Put the gate, the upgrade and the bisections into sentences, the same in every format."""

from harness import words
from harness.analysis.document.fields import group_by
from harness.analysis.document.types import Document, Regression
from harness.analysis.moves import in_words
from harness.analysis.summary import upgrade_rows
from harness.report.sections import Labelled
from harness.results.events import Bisection
from harness.results.kinds import ChangeKind, SearchOutcome, Verdict

MOST_LINES = 12
_REGRESSIONS = {
    ChangeKind.SLOWER: "is slower",
    ChangeKind.OUTPUT: "changes the output",
    ChangeKind.MEMORY: "takes more memory",
    ChangeKind.ERROR: "fails",
}


def headline(document: Document) -> str | None:
    """Return the gate's result. Return None if the run had no gate and no search."""
    gate, causes = document["gate"], _causes(document)
    if gate is None:
        return causes or ("The search found no release." if document["bisections"] else None)
    failing = [row for row in gate["regressions"] if row["accepted"] is None]
    if failing:
        first = failing[0]
        where = f" in {first['case']}" if first["case"] else ""
        more = f", and {len(failing) - 1} more" * (len(failing) > 1)
        moved = document["upgrade"]["moved"] if document["upgrade"] else []
        moves = (in_words(m["packages"], 2) for m in moved if m["cell"] == first["cell"])
        text = f"{next(moves, '') or first['cell']} {_REGRESSIONS[first['kind']]}{where}{more}"
        return f"The gate failed: {text}. {causes}".rstrip()
    if not document["complete"]:
        return "The gate has found nothing so far."
    if document["upgrade"] is None:
        return f"The gate passed: it checks for {', '.join(gate['fail_on'])}."
    count = len(document["upgrade"]["moved"])
    return f"The gate passed: {words.count(count, 'cell') if count else 'no cell'} moved."


def details(document: Document) -> Labelled:
    found = document["gate"]["regressions"] if document["gate"] else []
    failing = [row for row in found if row["accepted"] is None]
    if upgrade := document["upgrade"]:
        moves = group_by(upgrade["moved"], lambda row: in_words(row["packages"]))
        lines = [f"{m}, in {words.some([r['cell'] for r in rows])}" for m, rows in moves.items()]
        yield from _some("Moved", lines)
    yield from _some("Regression", [f"{_place(row)}: {row['message']}" for row in failing])
    for search in document["bisections"][:MOST_LINES]:
        yield "Bisected", f"{_place(search)}: {search['summary']}"
        yield "To repeat", search["command"]
    accepted = [
        f"{_place(row)} {_REGRESSIONS[row['kind']]}: {row['accepted'] or 'no reason is given'}"
        for row in found
        if row["accepted"] is not None
    ]
    yield from _some("Accepted", accepted)
    if unclear := sum(row["verdict"] == Verdict.INCONCLUSIVE for row in upgrade_rows(document)):
        yield "Inconclusive", f"{words.count(unclear, 'comparison')} got no verdict, and passed."
    if upgrade and failing:
        yield "Lock", "It was not updated. To allow a change, list it under `accept`."


def _causes(document: Document) -> str:
    named = [
        f"{search['package']} {change['after']}"
        for search in document["bisections"]
        if search["outcome"] == SearchOutcome.FOUND
        for change in search["changes"]
    ]
    return f"The change came with {words.some(list(dict.fromkeys(named)))}." if named else ""


def _place(row: Regression | Bisection) -> str:
    return f"{row['case']} in {row['cell']}" if row["case"] else row["cell"]


def _some(label: str, lines: list[str]) -> Labelled:
    yield from ((label, line) for line in lines[:MOST_LINES])
    if len(lines) > MOST_LINES:
        yield label, f"{len(lines) - MOST_LINES} more are in the JSON report."
