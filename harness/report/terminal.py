"""The report as lines of at most 100 columns."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from harness import words
from harness.analysis.choice import KEEP
from harness.analysis.document.build import Document, Row
from harness.analysis.document.fields import grouped
from harness.analysis.summary import upgrade_rows
from harness.report import advice, gate_summary, phrases, sections
from harness.results.run import OK, SKIPPED

WIDTH = 100
MOST_EFFECTS = 12
_STYLES = {"faster": "green", "slower": "red", "failed": "bold red", "mismatch": "bold red"}
_HEADINGS = ("time", "ratio [95%]", "verdict", "diff", "MiB", "faults")
_LEFT_ALIGNED = ("ratio [95%]", "verdict")

Lines = Iterator[Text]


def render(document: Document) -> Lines:
    verdict = gate_summary.headline(document)
    if verdict:
        yield from paragraph(verdict, style="bold")
        for label, text in gate_summary.details(document):
            yield from hanging(f"  {label:<14}", text, "bold")
        yield Text()
    yield from paragraph(advice.headline(document), style="bold")
    for label, text in advice.details(document):
        yield from hanging(f"  {label:<14}", text, "bold")
    yield Text()
    yield from paragraph(advice.facts(document))
    for warning in document["warnings"]:
        yield from hanging("Warning: ", warning["message"], "yellow")
    sections = {
        "What did not run": _problems(document),
        "Each cell that moved, against its former self": _upgrades(document),
        "The best for the other cases": _others(document),
        "What each axis is worth, with the others held equal": _effects(document),
        "Pipelines against each other": _pipelines(document),
        "Each cell, what it loaded, and its cases": _results(document),
    }
    for title, section in sections.items():
        if lines := list(section):
            yield from (Text(), Text(title, "bold underline"), *lines)
    yield Text()
    yield from paragraph(verdict or advice.one_line(document, WIDTH), style="bold")


def render_cells(cells: Sequence[Row]) -> Lines:
    for cell in cells:
        for line in paragraph(f"{cell['id']}  {cell['status']}", "  "):
            line.highlight_regex(r"  (failed|mismatch)$", "bold red")
            yield line
        for text in filter(None, (phrases.loaded(cell), cell["reason"])):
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


def _problems(document: Document) -> Lines:
    for problem in sections.problems(document):
        style = _STYLES.get(problem.status, "")
        yield from hanging(f"{problem.status}: ", problem.subject, style)
        yield from paragraph(problem.reason, "    ")


def _upgrades(document: Document) -> Lines:
    rows = upgrade_rows(document)
    table = _Table([_measured(row) for row in rows if row["status"] == OK])
    for cell, own in grouped(rows, "cell").items():
        yield from table.heading(cell)
        for row in own:
            yield from _result(table, row, row["against"])


def _others(document: Document) -> Lines:
    kept = []
    for best in document["other_recommendations"]:
        if best["outcome"] == KEEP:
            kept.append(best["case"])
            continue
        title = best["against_case"]
        if best["cell"]:
            title += f": ratio {phrases.ratio(best)}, pixels {phrases.largest(best)}"
        yield from paragraph(title, "  ")
        yield from paragraph(advice.brief(document, best), "      ")
    if kept:
        yield from paragraph(f"Keep the baseline for {', '.join(kept)}.", "  ")


def _effects(document: Document) -> Lines:
    effects = list(sections.telling_effects(document).items())
    table = _Table([_compared(row) for _, rows in effects[:MOST_EFFECTS] for row in rows])
    for title, rows in effects[:MOST_EFFECTS]:
        yield from table.heading(title)
        for row in rows:
            yield from table.row(row["case"], _compared(row))
    if len(effects) > MOST_EFFECTS:
        yield Text(f"{len(effects) - MOST_EFFECTS} more are in the HTML and JSON reports.")


def _pipelines(document: Document) -> Lines:
    pipelines, results = (
        sections.pipelines_of_one_cell(document),
        sections.results_by_pair(document),
    )
    table = _Table([_compared(row) for row in pipelines])
    for (cell, family), rows in grouped(pipelines, "cell", "family").items():
        yield from table.heading(
            f"{family} in {'the baseline' if cell == document['baseline'] else cell}"
        )
        for row in rows:
            yield from table.row(row["case"], _compared(row))
            yield from paragraph(sections.stage_times(results[cell, row["case"]]), "      ", "dim")
            if row["max_abs_diff"] or row["output_note"]:
                yield from paragraph(phrases.difference(row), "      ", "dim")


def _results(document: Document) -> Lines:
    """By cell: an id fills half a line, so it can head its rows but not stand in each."""
    by_cell = grouped(document["results"], "cell")
    table = _Table([_measured(row) for row in document["results"] if row["status"] == OK])
    for cell in document["cells"]:
        rows = by_cell.get(cell["id"], [])
        marks = ["baseline"] * (cell["id"] == document["baseline"]) + [cell["status"]]
        yield from paragraph(f"{cell['id']}  {', '.join(marks)}", style="bold")
        yield from paragraph(phrases.loaded(cell), "  ", "dim")
        if any(row["status"] == OK for row in rows):
            yield from table.heading("  case", "dim")
        elif cell["status"] != OK:
            rows = []
        for row in rows:
            yield from _result(table, row, document["baseline"])
        yield Text()
    if table.widths:
        yield from paragraph(sections.LEGEND, style="dim")


def _result(table: "_Table", row: Row, baseline: str) -> Lines:
    if row["status"] != OK:
        style = "dim" if row["status"] == SKIPPED else _STYLES[row["status"]]
        yield from paragraph(f"{row['case']}  {row['status']}", "  ", style)
        return
    yield from table.row(row["case"], _measured(row))
    notes = [phrases.rate(row)]
    if row["against"] not in (baseline, row["cell"]):
        notes.append(f"against {row['against']}")
    if row["output_changed"]:
        notes.append(phrases.difference(row))
    yield from paragraph("; ".join(filter(None, notes)), "      ", "dim")


def _compared(row: Row) -> dict[str, str]:
    texts = phrases.ratio(row), phrases.verdict(row), phrases.largest(row)
    return dict(zip(_HEADINGS[1:4], texts, strict=True))


def _measured(row: Row) -> dict[str, str]:
    return {
        "time": words.duration(row["seconds"]),
        **_compared(row),
        "MiB": words.memory(row["peak_bytes"]).removesuffix(" MiB"),
        "faults": words.amount(row["page_faults"]),
    }


class _Table:
    """Columns as wide as their figures. A name too long for the rest gets a line of its own."""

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
