"""What changed from one stored run to another."""

import math
from collections.abc import Iterator

from rich.text import Text

from harness import words
from harness.analysis.contrasts import Contrast
from harness.analysis.document.fields import Row, contrast_fields, grouped, output_fields
from harness.analysis.moves import in_words, moves, successors
from harness.analysis.pixels import Difference, Pixels
from harness.analysis.ratios import Estimate
from harness.analysis.run import RunAnalysis
from harness.analysis.verdicts import FASTER, INCONCLUSIVE, SLOWER, decide
from harness.report import phrases
from harness.report.terminal import paragraph
from harness.results.run import OK, Pair, Run

FORMAT = 1
_SPEED = ("ratio", "ratio_low", "ratio_high", "verdict", "detectable")


def compare(first: Run, second: Run, threshold: float | None = None) -> Row:
    before, after = RunAnalysis(first), RunAnalysis(second)
    earlier = successors(first.plan.cells, second.plan.cells)
    old_cases, new_cases = ([case.id for case in run.plan.cases] for run in (first, second))
    cases = [case for case in new_cases if case in old_cases]
    machines = {machine.get("id") for machine in (*first.machines, *second.machines)}
    same_machine = len(machines) == 1 and first.machines == second.machines
    pixels = Pixels(lambda sha256: second.blob(sha256) or first.blob(sha256))

    rows: dict[Pair, Row] = {}
    changes: dict[Pair, Estimate] = {}
    for case in cases:
        old_ratios, new_ratios, against = _ratios(before, after, earlier, case)
        for cell, old in earlier.items():
            pairs = (old, case), (cell, case)
            row = rows[cell, case] = {"cell": cell, "against": against, "case": case}
            ratios = old_ratios.get(pairs[0]), new_ratios.get(pairs[1])
            for side, analysis, pair, ratio in zip(
                ("before", "after"), (before, after), pairs, ratios, strict=True
            ):
                row[side] = _side(analysis, pair, ratio, same_machine)
            row |= dict.fromkeys(_SPEED) | _outputs(before, after, pairs, pixels)
            if ratios[0] and ratios[1] and cell != against:
                changes[cell, case] = _change(ratios[0].estimate, ratios[1].estimate)
    for pair, verdict in decide(changes, threshold or second.plan.threshold).items():
        rows[pair] |= contrast_fields(Contrast(changes[pair], verdict))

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
        + [case for case in old_cases if case not in cases],
        "added": [cell.id for cell in second.plan.cells if cell.id not in earlier]
        + [case for case in new_cases if case not in cases],
        "edited": [case for case in cases if first.fingerprints[case] != second.fingerprints[case]],
    }


def _ratios(
    before: RunAnalysis, after: RunAnalysis, earlier: dict[str, str], case: str
) -> tuple[dict[Pair, Contrast], dict[Pair, Contrast], str | None]:
    """Both runs' ratios to one cell that both have timed: the baseline, if it can be."""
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


def _side(analysis: RunAnalysis, pair: Pair, ratio: Contrast | None, with_times: bool) -> Row:
    timing = analysis.timed.get(pair)
    return {
        **_status(analysis.run.case_status(*pair)),
        "ratio": ratio and ratio.estimate.ratio,
        "seconds": timing.seconds if timing and with_times else None,
    }


def _status(outcome: tuple[str, str | None]) -> Row:
    return {"status": outcome[0], "reason": outcome[1]}


def _change(before: Estimate, after: Estimate) -> Estimate:
    """The runs are independent, so their errors add, with Welch's degrees of freedom."""
    log_ratio, rounds = after.log_ratio - before.log_ratio, min(before.rounds, after.rounds)
    if before.error is None or after.error is None:
        return Estimate(log_ratio, rounds)
    error = math.hypot(before.error, after.error)
    freedom = error**4 / (before.error**4 / before.freedom + after.error**4 / after.freedom)
    return Estimate(log_ratio, rounds, error, freedom)


def _outputs(
    before: RunAnalysis, after: RunAnalysis, pairs: tuple[Pair, Pair], pixels: Pixels
) -> Row:
    stages: dict[str, Difference | None] = {}
    if before.run.case_status(*pairs[0])[0] == after.run.case_status(*pairs[1])[0] == OK:
        old = {stage["name"]: stage for stage in before.stages(pairs[0])}
        for stage in after.stages(pairs[1]):
            name, changed = stage["name"], Difference(note="the stages changed")
            stages[name] = pixels.compare(stage, old[name]) if name in old else changed
    return output_fields(stages, after.run.plan.tolerance)


def render(document: Row) -> Iterator[Text]:
    results = document["results"]
    sections = {
        "Packages": _packages(document),
        "Status": _statuses(document),
        "Pixels": [
            f"{_place(row)}: {phrases.difference(row)}"
            for row in results
            if row["output_changed"] or row["max_abs_diff"]
        ],
        "Ratios": [_ratio(row) for row in results if row["verdict"] in (FASTER, SLOWER)],
    }
    changed = [title.lower() for title, lines in sections.items() if lines]
    headline = f"Changed: {', '.join(changed)}." if changed else "No change was found."
    if not results:
        headline = "The runs have no cell and case in common."
    yield from paragraph(headline, style="bold")
    yield from paragraph("From {} to {}.".format(*document["runs"]))
    if not document["same_machine"]:
        yield from paragraph("The machines differ, so the runs are compared by ratios alone.")
    unsure = [r for r in results if r["ratio"] and r["verdict"] in (None, INCONCLUSIVE)]
    sections |= {
        "Ratios with no verdict": list(map(_ratio, sorted(unsure, key=_size)[:10]))
        + [f"and {len(unsure) - 10} more"] * (len(unsure) > 10),
        "The baseline's own times, which hold the machine's drift too": [
            "{}: {} -> {}".format(
                row["case"], *(words.duration(row[side]["seconds"]) for side in ("before", "after"))
            )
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


def _packages(document: Row) -> list[str]:
    moved = [
        {"id": cell["id"], "move": in_words(cell["packages"], 12)}
        for cell in document["cells"]
        if cell["packages"]
    ]
    by_move = grouped(moved, "move")
    return [f"{move}, in {words.some([r['id'] for r in rows])}" for move, rows in by_move.items()]


def _statuses(document: Row) -> list[str]:
    def changed(rows: list[Row]) -> list[Row]:
        return [row for row in rows if row["before"]["status"] != row["after"]["status"]]

    cells = {row["id"]: row for row in changed(document["cells"])}
    cases = {_place(row): row for row in changed(document["results"]) if row["cell"] not in cells}
    return [
        f"{name}: {row['before']['status']} -> {row['after']['status']}"
        + (f": {row['after']['reason']}" if row["after"]["reason"] else "")
        for name, row in (cells | cases).items()
    ]


def _ratio(row: Row) -> str:
    old, new = (words.significant(row[side]["ratio"]) for side in ("before", "after"))
    return (
        f"{_place(row)}: {old} -> {new}, a change of {phrases.ratio(row)}: {phrases.verdict(row)}"
    )


def _size(row: Row) -> float:
    return -abs(math.log(row["ratio"]))


def _place(row: Row) -> str:
    return f"{row['case']} in {row['cell']}"
