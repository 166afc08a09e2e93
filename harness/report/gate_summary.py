"""Put the gate, the upgrade and the bisections into sentences, the same in every format."""

from collections.abc import Sequence
from typing import TypeVar

from harness import words
from harness.analysis.document.fields import group_by
from harness.analysis.document.gate import Cause, Counts, Gate, Regression, Unchecked
from harness.analysis.document.types import Document
from harness.analysis.moves import in_words
from harness.report.sections import Labelled
from harness.results.events import Bisection
from harness.results.kinds import ChangeKind, SearchOutcome

R = TypeVar("R", bound=Regression)

# For each label: on one screen, and in a whole report.
FEW_LINES, MOST_LINES = 3, 12
MOST_CHARACTERS = 240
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
    if failing := _failing(gate["regressions"]):
        first = failing[0]
        where = f" in {first['case']}" if first["case"] else ""
        more = f", and {len(failing) - 1} more" * (len(failing) > 1)
        moved = document["upgrade"]["moved"] if document["upgrade"] else []
        moves = (in_words(m["packages"], 2) for m in moved if m["cell"] == first["cell"])
        text = f"{next(moves, '') or first['cell']} {_REGRESSIONS[first['kind']]}{where}{more}"
        return f"The gate failed: {text}. {causes}".rstrip()
    if unchecked := _failing(gate["unchecked"]):
        return f"The gate failed, as it could not check {_unchecked(unchecked[0])}."
    if upgrade := document["upgrade"]:
        count = len(upgrade["moved"])
        return f"The gate passed: {words.count(count, 'cell') if count else 'no cell'} moved."
    if document["shard"] and len(document["cells"]) == 1:
        return "The gate passed: this part holds only the baseline."
    return f"The gate passed: it checks for {', '.join(gate['fail_on'])}."


def details(document: Document, most: int = FEW_LINES) -> Labelled:
    """Yield the lines below the headline, and at most `most` for each label."""
    gate, upgrade = document["gate"], document["upgrade"]
    if upgrade:
        moves = group_by(upgrade["moved"], lambda row: in_words(row["packages"]))
        lines = [f"{m}, in {words.some([r['cell'] for r in rows])}" for m, rows in moves.items()]
        yield from _some("Moved", lines, most)
    if gate:
        lines = [f"{_place(row)}: {_short(row)}" for row in _failing(gate["regressions"])]
        yield from _some("Regression", lines, most)
    for search in document["bisections"][: most // 2]:
        yield "Bisected", f"{_place(search)}: {search['summary']}"
        yield "To repeat", search["command"]
    if gate:
        yield from _of_gate(gate, most)
    if upgrade and upgrade["moved"] and gate and not gate["passed"]:
        yield "Lock", "It was not updated. To allow a finding, list it under `accept`."


def coverage(gate: Gate) -> str:
    """Say how much the gate compared, how much it could not, and how far its times reach."""
    text = f"{_counted(gate['compared']) or 'Nothing'}."
    if missed := _counted(gate["not_compared"]):
        text += f" Not compared: {missed}."
    if bound := gate["bound"]:
        reach = f"{words.percent(bound - 1)} slower" if bound > 1 else "as slow"
        times = words.count(gate["inconclusive"], "inconclusive time")
        text += f" {times} passed, at worst {reach}."
    return text


def _of_gate(gate: Gate, most: int) -> Labelled:
    by_cause = group_by(_failing(gate["unchecked"]), lambda row: row["next_step"])
    lines = []
    for next_step, rows in by_cause.items():
        others = len({_place(row) for row in rows}) - 1
        more = f" (and {others} more)" * bool(others)
        lines.append(f"{_unchecked(rows[0])}{more}. {next_step}")
    yield from _some("Not checked", lines, most)
    if any(row["cause"] != Cause.INCOMPLETE for rows in by_cause.values() for row in rows):
        yield "To excuse it", "List the cell or the case under `accept`."
    found = [(row, _REGRESSIONS[row["kind"]]) for row in gate["regressions"]]
    found += [(row, "was not checked") for row in gate["unchecked"]]
    accepted = [
        f"{_place(row)} {what}: {row['accepted'] or 'no reason is given'}"
        for row, what in found
        if row["accepted"] is not None
    ]
    yield from _some("Accepted", list(dict.fromkeys(accepted)), most)
    yield "Compared", coverage(gate)


def _counted(counts: Counts) -> str:
    nouns = {"time": counts["times"], "output": counts["outputs"], "peak": counts["peaks"]}
    parts = [words.count(number, noun) for noun, number in nouns.items() if number]
    if statuses := counts["statuses"]:
        parts.append(f"{statuses} status{'es' * (statuses > 1)}")
    return ", ".join(parts)


def _failing(rows: Sequence[R]) -> list[R]:
    return [row for row in rows if row["accepted"] is None]


def _unchecked(row: Unchecked) -> str:
    place = "everything" if row["cause"] == Cause.INCOMPLETE else _place(row)
    return f"{place}: {_short(row).rstrip('.')}"


def _short(row: Regression) -> str:
    return words.clip(" ".join(row["message"].split()), MOST_CHARACTERS)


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


def _some(label: str, lines: list[str], most: int) -> Labelled:
    yield from ((label, line) for line in lines[:most])
    if len(lines) > most:
        yield label, f"{len(lines) - most} more are in the JSON report."
