"""Find and show what changed from one stored run to another."""

import math
from collections.abc import Iterator
from typing import TypedDict

from rich.text import Text

from harness import words
from harness.analysis.changes import Changes, Side, find_changes
from harness.analysis.contrasts import Contrast
from harness.analysis.document.fields import contrast_fields, group_by
from harness.analysis.document.types import Comparison, StatusFields
from harness.analysis.fields import Move
from harness.analysis.moves import in_words, moves, successors
from harness.analysis.outputs import compare_outputs, output_fields
from harness.analysis.pixels import PixelComparer
from harness.analysis.ratios import Estimate
from harness.analysis.run import RunAnalysis
from harness.analysis.verdicts import decide
from harness.report import phrases
from harness.report.terminal import paragraph
from harness.results.kinds import Verdict
from harness.results.run import Outcome, Pair, Run
from harness.suites import same_work

FORMAT = 1


class CaseSide(StatusFields):
    ratio: float | None
    seconds: float | None


class ComparedCase(Comparison):
    cell: str
    against: str | None
    case: str
    before: CaseSide
    after: CaseSide


class ComparedCell(TypedDict):
    id: str
    id_before: str
    packages: list[Move]
    before: StatusFields
    after: StatusFields


class CompareDocument(TypedDict):
    format: int
    runs: list[str]
    same_machine: bool
    cells: list[ComparedCell]
    results: list[ComparedCase]
    removed: list[str]
    added: list[str]
    edited: list[str]


def compare(first: Run, second: Run, threshold: float | None = None) -> CompareDocument:
    before, after = RunAnalysis(first), RunAnalysis(second)
    earlier = successors(first.plan.cells, second.plan.cells)
    cases = [case for case in second.fingerprints if case in first.fingerprints]
    machines = {machine.get("id") for machine in (*first.machines, *second.machines)}
    same_machine = len(machines) == 1 and first.machines == second.machines
    pixels = PixelComparer(lambda sha256: second.blob(sha256) or first.blob(sha256))

    rows: dict[Pair, ComparedCase] = {}
    estimates: dict[Pair, Estimate] = {}
    for case in cases:
        old_ratios, new_ratios, against = _ratios(before, after, earlier, case)
        for cell, old_cell in earlier.items():
            old, new, stages = (old_cell, case), (cell, case), {}
            if first.works(*old) and second.works(*new):
                stages = compare_outputs(pixels, second.stages(new), first.stages(old))
            rows[new] = {
                "cell": cell,
                "against": against,
                "case": case,
                "before": _side(before, old, old_ratios.get(old), same_machine),
                "after": _side(after, new, new_ratios.get(new), same_machine),
                **contrast_fields(None),
                **output_fields(stages, second.plan.tolerance),
            }
            if old in old_ratios and new in new_ratios and cell != against:
                estimates[new] = _quotient(old_ratios[old].estimate, new_ratios[new].estimate)
    for pair, verdict in decide(estimates, threshold or second.plan.threshold).items():
        rows[pair] = {**rows[pair], **contrast_fields(Contrast(estimates[pair], verdict))}

    old_cells = {cell.id: cell for cell in first.plan.cells}
    return {
        "format": FORMAT,
        "runs": [str(first.folder), str(second.folder)],
        "same_machine": same_machine,
        "cells": [
            {
                "id": cell.id,
                "id_before": earlier[cell.id],
                "packages": moves(old_cells[earlier[cell.id]], cell),
                "before": _status(first.cell_status(earlier[cell.id])),
                "after": _status(second.cell_status(cell.id)),
            }
            for cell in second.plan.cells
            if cell.id in earlier
        ],
        "results": list(rows.values()),
        "removed": [name for name in old_cells if name not in earlier.values()]
        + [case for case in first.fingerprints if case not in cases],
        "added": [cell.id for cell in second.plan.cells if cell.id not in earlier]
        + [case for case in second.fingerprints if case not in cases],
        "edited": [
            c for c in cases if not same_work(first.fingerprints[c], second.fingerprints[c])
        ],
    }


def _ratios(
    before: RunAnalysis, after: RunAnalysis, earlier: dict[str, str], case: str
) -> tuple[dict[Pair, Contrast], dict[Pair, Contrast], str | None]:
    """Return both runs' ratios to one cell that both have timed, if possible the baseline."""
    shared = [
        cell
        for cell, old in earlier.items()
        if (cell, case) in after.timed and (old, case) in before.timed
    ]
    if not shared:
        return {}, {}, None
    against = after.run.against(case) if after.run.against(case) in shared else shared[0]
    return (
        before.contrasts.against([(earlier[c], case) for c in shared], (earlier[against], case)),
        after.contrasts.against([(cell, case) for cell in shared], (against, case)),
        against,
    )


def _side(analysis: RunAnalysis, pair: Pair, ratio: Contrast | None, with_times: bool) -> CaseSide:
    timing = analysis.timed.get(pair)
    return {
        **_status(analysis.run.case_status(*pair)),
        "ratio": ratio.estimate.ratio if ratio else None,
        "seconds": timing.seconds if timing and with_times else None,
    }


def _status(outcome: Outcome) -> StatusFields:
    return {"status": outcome.status, "reason": outcome.reason}


def _quotient(before: Estimate, after: Estimate) -> Estimate:
    """Divide two independent estimates. Their errors add, with Welch's degrees of freedom."""
    log_ratio, rounds = after.log_ratio - before.log_ratio, min(before.rounds, after.rounds)
    if before.error is None or after.error is None:
        return Estimate(log_ratio, rounds)
    error = math.hypot(before.error, after.error)
    freedom = error**4 / (before.error**4 / before.freedom + after.error**4 / after.freedom)
    return Estimate(log_ratio, rounds, error, freedom)


def render(document: CompareDocument) -> Iterator[Text]:
    results = document["results"]
    sections = {
        "Packages": _packages(document),
        "Status": _statuses(document),
        # A difference within the tolerance is listed too, since `compare` fails nothing.
        "Pixels": [
            f"{_place(row)}: {phrases.difference(row)}"
            for row in results
            if _changes(row).output or row["max_abs_diff"]
        ],
        "Ratios": [_ratio(row) for row in results if _changes(row).time],
    }
    changed = [title.lower() for title, lines in sections.items() if lines]
    headline = f"Changed: {', '.join(changed)}." if changed else "No change was found."
    if not results:
        headline = "The runs have no cell and case in common."
    yield from paragraph(headline, style="bold")
    yield from paragraph("From {} to {}.".format(*document["runs"]))
    if not document["same_machine"]:
        yield from paragraph("The machines differ, so the runs are compared by ratios alone.")
    unsure = [r for r in results if r["ratio"] and r["verdict"] in (None, Verdict.INCONCLUSIVE)]
    unsure.sort(key=lambda row: -abs(math.log(row["ratio"] or 1)))
    sections |= {
        "Ratios with no verdict": list(map(_ratio, unsure[:10]))
        + [f"and {len(unsure) - 10} more"] * (len(unsure) > 10),
        "The baseline's own times, which include the machine's drift": [
            f"{row['case']}: {words.duration(row['before']['seconds'])} -> "
            + words.duration(row["after"]["seconds"])
            for row in results
            if row["cell"] == row["against"] and document["same_machine"]
        ],
        "Only in the first": document["removed"],
        "Only in the second": document["added"],
        "Edited between the runs": document["edited"],
    }
    for title, lines in sections.items():
        if lines:
            yield from (Text(), Text(title, "bold underline"))
            for line in lines:
                yield from paragraph(line, "  ")


def _changes(row: ComparedCase) -> Changes:
    return find_changes(*_sides(row), row["verdict"], row["output_changed"])


def _sides(row: ComparedCase | ComparedCell) -> tuple[Side, Side]:
    return Side(row["before"]["status"]), Side(row["after"]["status"])


def _packages(document: CompareDocument) -> list[str]:
    moved = (cell for cell in document["cells"] if cell["packages"])
    by_move = group_by(moved, lambda cell: in_words(cell["packages"], 12))
    return [f"{move}, in {words.some([r['id'] for r in rows])}" for move, rows in by_move.items()]


def _statuses(document: CompareDocument) -> list[str]:
    cells = {row["id"]: row for row in document["cells"] if find_changes(*_sides(row)).status}
    cases = {
        _place(r): r for r in document["results"] if _changes(r).status and r["cell"] not in cells
    }
    return [
        f"{name}: {row['before']['status']} -> {row['after']['status']}"
        + (f": {row['after']['reason']}" if row["after"]["reason"] else "")
        for name, row in (cells | cases).items()
    ]


def _ratio(row: ComparedCase) -> str:
    old, new = (words.significant(side["ratio"] or 0) for side in (row["before"], row["after"]))
    change = f"a change of {phrases.ratio(row)}: {phrases.verdict(row)}"
    return f"{_place(row)}: {old} -> {new}, {change}"


def _place(row: ComparedCase) -> str:
    return f"{row['case']} in {row['cell']}"
