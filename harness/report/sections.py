"""Selections from the document that several formats show."""

from dataclasses import dataclass

from harness import words
from harness.analysis.document.build import Document, Row
from harness.analysis.document.fields import grouped
from harness.analysis.verdicts import INCONCLUSIVE, SAME
from harness.results.run import OK, SKIPPED

LEGEND = (
    "A ratio is a time over the baseline's, with its 95% interval: below 1 is faster. "
    "After an inconclusive verdict stands the change that it could have seen. "
    "Pixels differ by at most the figure given, in 0-255 levels, and * marks a changed output. "
    "Memory is the peak that the case adds. Faults are page faults for one image or call."
)


@dataclass(frozen=True)
class Problem:
    status: str
    reason: str
    cells: list[str]
    # Empty if it is the cells themselves.
    cases: list[str]
    details: str | None

    @property
    def subject(self) -> str:
        cells = words.some(self.cells, 10)
        return f"{words.some(self.cases)} in {cells}" if self.cases else cells


def problems(document: Document) -> list[Problem]:
    """Each reason once, however many cells and cases it stopped. Faults come before skips."""
    reasons = {cell["id"]: cell["reason"] for cell in document["cells"]}
    cells = [cell for cell in document["cells"] if cell["status"] != OK]
    cases = [
        row
        for row in document["results"]
        if row["status"] != OK and row["reason"] != reasons[row["cell"]]
    ]
    found = [
        Problem(status, reason or "", [row["id"] for row in rows], [], None)
        for (status, reason), rows in grouped(cells, "status", "reason").items()
    ]
    for (status, reason), rows in grouped(cases, "status", "reason").items():
        names = list(grouped(rows, "cell")), list(grouped(rows, "case"))
        found.append(Problem(status, reason or "", *names, rows[0].get("details")))
    return sorted(found, key=lambda problem: problem.status == SKIPPED)


def effects(document: Document) -> dict[str, list[Row]]:
    """The rows of each change of an axis, under its title."""
    groups = grouped(document["effects"], "axis", "value", "against")
    return {f"{axis}: {value} against {base}": rows for (axis, value, base), rows in groups.items()}


def telling_effects(document: Document) -> dict[str, list[Row]]:
    """Of each change, the cases that the report opens with, and those it helps and hurts most."""
    best = document["recommendation"]
    chosen = {}
    for title, rows in effects(document).items():
        by_ratio = sorted(rows, key=lambda row: row["ratio"])
        clear = [row for row in by_ratio if row["verdict"] not in (SAME, INCONCLUSIVE)] or by_ratio[
            :1
        ]
        wanted = {best["case"], best["against_case"], clear[0]["case"], clear[-1]["case"]}
        chosen[title] = [row for row in by_ratio if row["case"] in wanted]
    return chosen


def pipelines_of_one_cell(document: Document) -> list[Row]:
    """Those of the baseline, or else of the first cell that has any."""
    by_cell = grouped(document["pipelines"], "cell")
    return by_cell.get(document["baseline"]) or next(iter(by_cell.values()), [])


def results_by_pair(document: Document) -> dict[tuple[str, str], Row]:
    return {(row["cell"], row["case"]): row for row in document["results"]}


def stage_times(result: Row) -> str:
    """With the layout of each tensor that is not contiguous, which slows what follows."""
    return ", ".join(
        f"{stage['name']} {words.duration(stage['seconds'])}"
        + (f" ({stage['layout']})" if stage["layout"] not in (None, "contiguous") else "")
        for stage in result["stages"]
    )
