"""The gate, the upgrade and the bisections in sentences, the same in every format."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document.build import Document
from harness.analysis.document.fields import Row, grouped
from harness.analysis.moves import in_words
from harness.analysis.summary import upgrade_rows
from harness.analysis.verdicts import INCONCLUSIVE

Labelled = Iterator[tuple[str, str]]

MOST_LINES = 12
_FAULTS = {
    "slower": "is slower",
    "output": "changes the output",
    "memory": "takes more memory",
    "error": "fails",
}


def headline(document: Document) -> str | None:
    """None for a run with no gate and no search."""
    gate, culprits = document["gate"], _culprits(document)
    if gate is None:
        return culprits or ("No release was named." if document["bisections"] else None)
    failing = [row for row in gate["regressions"] if row["accepted"] is None]
    if failing:
        first = failing[0]
        where = f" in {first['case']}" if first["case"] else ""
        more = f", and {len(failing) - 1} more" * (len(failing) > 1)
        text = f"{_subject(document, first)} {_FAULTS[first['kind']]}{where}{more}"
        return f"The gate failed: {text}. {culprits}".rstrip()
    if not document["complete"]:
        return "The gate has found nothing so far."
    if document["upgrade"] is None:
        return f"The gate passed: it checks for {', '.join(gate['fail_on'])}."
    moved = len(document["upgrade"]["moved"])
    return f"The gate passed: {words.count(moved, 'cell') if moved else 'no cell'} moved."


def details(document: Document) -> Labelled:
    found = (document["gate"] or {}).get("regressions", ())
    failing = [row for row in found if row["accepted"] is None]
    yield from _some("Moved", _moved(document))
    yield from _some("Regression", [f"{_place(row)}: {row['message']}" for row in failing])
    for search in document["bisections"][:MOST_LINES]:
        yield "Bisected", f"{_place(search)}: {search['summary']}"
        yield "To repeat", search["command"]
    accepted = [
        f"{_place(row)} {_FAULTS[row['kind']]}: {row['accepted'] or 'no reason is given'}"
        for row in found
        if row["accepted"] is not None
    ]
    yield from _some("Accepted", accepted)
    if document["upgrade"]:
        unsure = [row for row in upgrade_rows(document) if row["verdict"] == INCONCLUSIVE]
        if unsure:
            yield "Unsure", f"{words.count(len(unsure), 'comparison')} got no verdict, and passed."
        if failing:
            yield "Lock", "It stays as it was. List a change under `accept` to let it move."


def _moved(document: Document) -> list[str]:
    moved = (document["upgrade"] or {}).get("moved", ())
    by_move = grouped([{**row, "move": in_words(row["packages"])} for row in moved], "move")
    return [f"{move}, in {words.some([r['cell'] for r in rows])}" for move, rows in by_move.items()]


def _culprits(document: Document) -> str:
    named = [
        f"{search['package']} {change['after']}"
        for search in document["bisections"]
        if search["outcome"] == "found"
        for change in search["changes"]
    ]
    return f"The change came with {words.some(list(dict.fromkeys(named)))}." if named else ""


def _subject(document: Document, row: Row) -> str:
    moved = (document["upgrade"] or {}).get("moved", ())
    move = next((in_words(m["packages"], 2) for m in moved if m["cell"] == row["cell"]), None)
    return move or str(row["cell"])


def _place(row: Row) -> str:
    return f"{row['case']} in {row['cell']}" if row["case"] else str(row["cell"])


def _some(label: str, lines: list[str]) -> Labelled:
    yield from ((label, line) for line in lines[:MOST_LINES])
    if len(lines) > MOST_LINES:
        yield label, f"{len(lines) - MOST_LINES} more are in the JSON report."
