"""Render the report as lines of at most 100 columns."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from harness import words
from harness.analysis.document.fields import group_by
from harness.analysis.document.types import CellRow, Comparison, Document, ResultRow
from harness.analysis.summary import upgrade_rows
from harness.report import advice, gate_summary, phrases, sections
from harness.results.kinds import BROKEN, Advice, Status, Verdict

WIDTH = 100
MOST_EFFECTS = 12
_STYLES: dict[str, str] = {Verdict.FASTER: "green", Verdict.SLOWER: "red"}
_STYLES |= dict.fromkeys(BROKEN, "bold red")
_LEFT_ALIGNED = ("ratio [95%]", "verdict")

Lines = Iterator[Text]


def render(document: Document) -> Lines:
    verdict = gate_summary.headline(document)
    if verdict:
        yield from _summary(verdict, gate_summary.details(document))
    yield from _summary(advice.headline(document), advice.details(document))
    yield from paragraph(advice.facts(document))
    for warning in document["warnings"]:
        yield from hanging("Warning: ", warning["message"], "yellow")
    parts = {
        "What did not run": _problems(document),
        "Each upgraded cell, against its previous versions": _upgrades(document),
        "The best choice for the other cases": _others(document),
        "The effect of each axis, with the others unchanged": _effects(document),
        "Pipelines against each other": _pipelines(document),
        "Each cell, what it loaded, and its cases": _results(document),
    }
    for title, section in parts.items():
        if lines := list(section):
            yield from (Text(), Text(title, "bold underline"), *lines)
    yield Text()
    yield from paragraph(verdict or advice.one_line(document, WIDTH), style="bold")


def render_cells(cells: Sequence[CellRow]) -> Lines:
    for cell in cells:
        for line in paragraph(f"{cell['id']}  {cell['status']}", "  "):
            line.highlight_regex(f"  ({'|'.join(BROKEN)})$", "bold red")
            yield line
        for text in filter(None, (phrases.loaded(cell["loaded"]), cell["reason"])):
            yield from paragraph(text, "      ")


def paragraph(text: str, indent: str = "", style: str = "") -> Lines:
    room = WIDTH - len(indent)
    for line in words.printable(text).expandtabs().split("\n"):
        for wrapped in textwrap.wrap(line, room, break_on_hyphens=False):
            # Some characters fill two columns.
            for piece in [wrapped] if wrapped.isascii() else chop_cells(wrapped, room):
                yield Text(indent + piece, style)


def hanging(label: str, text: str, style: str = "") -> Lines:
    for number, line in enumerate(paragraph(text, " " * len(label))):
        yield line if number else Text.assemble((label, style), line.plain[len(label) :])


def _summary(headline: str, details: sections.Labelled) -> Lines:
    yield from paragraph(headline, style="bold")
    for label, text in details:
        yield from hanging(f"  {label:<14}", text, "bold")
    yield Text()


def _problems(document: Document) -> Lines:
    for problem in sections.problems(document):
        style = _STYLES.get(problem.status, "")
        yield from hanging(f"{problem.status}: ", problem.subject, style)
        yield from paragraph(problem.reason, "    ")


def _upgrades(document: Document) -> Lines:
    rows = upgrade_rows(document)
    table = _Table([_measured(row) for row in rows if row["status"] == Status.OK])
    for cell, own in sections.by_cell(rows).items():
        yield from table.heading(cell)
        for row in own:
            yield from _result(table, row, row["against"])


def _others(document: Document) -> Lines:
    kept = []
    for best in document["other_recommendations"]:
        if best["outcome"] == Advice.KEEP:
            kept.append(best["case"] or "")
            continue
        title = best["against_case"] or ""
        if best["cell"]:
            title += f": ratio {phrases.ratio(best)}, pixels {phrases.largest(best)}"
        yield from paragraph(title, "  ")
        yield from paragraph(advice.brief(document, best), "      ")
    if kept:
        yield from paragraph(f"Keep the baseline for {', '.join(kept)}.", "  ")


def _effects(document: Document) -> Lines:
    effects = list(sections.main_effects(document).items())
    table = _Table([_compared(row) for _, rows in effects[:MOST_EFFECTS] for row in rows])
    for title, rows in effects[:MOST_EFFECTS]:
        yield from table.heading(title)
        for row in rows:
            yield from table.row(row["case"], _compared(row))
    if len(effects) > MOST_EFFECTS:
        yield Text(f"{len(effects) - MOST_EFFECTS} more are in the HTML and JSON reports.")


def _pipelines(document: Document) -> Lines:
    pipelines = sections.pipelines_of_one_cell(document)
    table = _Table([_compared(row) for row, _ in pipelines])
    for family, own in group_by(pipelines, lambda item: item[0]["family"]).items():
        yield from table.heading(f"{family} in {advice.cell_name(document, own[0][0]['cell'])}")
        for row, times in own:
            yield from table.row(row["case"], _compared(row))
            yield from paragraph(times, "      ", "dim")
            if row["max_abs_diff"] or row["output_note"]:
                yield from paragraph(phrases.difference(row), "      ", "dim")


def _results(document: Document) -> Lines:
    """List the results under each cell's id, which is too long to repeat in every row."""
    by_cell = sections.by_cell(document["results"])
    table = _Table([_measured(row) for row in document["results"] if row["status"] == Status.OK])
    for cell in document["cells"]:
        rows = by_cell.get(cell["id"], [])
        marks = ["baseline"] * (cell["id"] == document["baseline"]) + [cell["status"]]
        yield from paragraph(f"{cell['id']}  {', '.join(marks)}", style="bold")
        yield from paragraph(phrases.loaded(cell["loaded"]), "  ", "dim")
        if any(row["status"] == Status.OK for row in rows):
            yield from table.heading("  case", "dim")
        elif cell["status"] != Status.OK:
            rows = []
        for row in rows:
            yield from _result(table, row, document["baseline"])
        yield Text()
    if table.widths:
        yield from paragraph(sections.LEGEND, style="dim")


def _result(table: "_Table", row: ResultRow, baseline: str) -> Lines:
    if row["status"] != Status.OK:
        style = "dim" if row["status"] == Status.SKIPPED else _STYLES[row["status"]]
        yield from paragraph(f"{row['case']}  {row['status']}", "  ", style)
        return
    yield from table.row(row["case"], _measured(row))
    notes = [phrases.rate(row)]
    if row["against"] not in (baseline, row["cell"]):
        notes.append(f"against {row['against']}")
    if row["output_changed"]:
        notes.append(phrases.difference(row))
    yield from paragraph("; ".join(filter(None, notes)), "      ", "dim")


def _compared(row: Comparison) -> dict[str, str]:
    ratio, verdict = phrases.ratio(row), phrases.verdict(row)
    return {"ratio [95%]": ratio, "verdict": verdict, "diff": phrases.largest(row)}


def _measured(row: ResultRow) -> dict[str, str]:
    return {
        "time": words.duration(row["seconds"]),
        **_compared(row),
        "MiB": words.memory(row["peak_bytes"]).removesuffix(" MiB"),
        "faults": words.amount(row["page_faults"]),
    }


class _Table:
    """Fits each column to its figures. A name that is too long gets a line of its own."""

    def __init__(self, rows: Sequence[dict[str, str]]) -> None:
        self.widths = {
            name: max(len(name), *(len(row[name]) for row in rows))
            for name in (rows[0] if rows else ())
        }
        self._room = max(0, WIDTH - sum(width + 1 for width in self.widths.values()))

    def heading(self, title: str, style: str = "bold") -> Lines:
        for line in self._line(title, "", {name: name for name in self.widths}):
            line.style = style
            yield line

    def row(self, name: str, figures: dict[str, str]) -> Lines:
        return self._line(name, "  ", figures)

    def _line(self, name: str, indent: str, figures: dict[str, str]) -> Lines:
        label = indent + name
        if not name.isprintable() or cell_len(label) > self._room:
            yield from paragraph(name, indent)
            label = ""
        line = Text(label + " " * (self._room - cell_len(label)))
        for column, width in self.widths.items():
            text = figures[column]
            aligned = text.ljust(width) if column in _LEFT_ALIGNED else text.rjust(width)
            line.append(f" {aligned}", "yellow" if text.endswith("*") else _STYLES.get(text, ""))
        yield line
