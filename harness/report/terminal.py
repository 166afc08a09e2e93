"""Render the report for a terminal: one screen of 80 columns, and the rest in 100."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.summary import upgrade_rows
from harness.analysis.document.types import CellRow, Comparison, Document, ResultRow
from harness.report.run import advice, gate_summary, screen, sections
from harness.results.kinds import BROKEN, Advice, Status, Verdict

WIDTH = 100
MOST_EFFECTS = 12
_STYLES: dict[str, str] = {Verdict.FASTER: "green", Verdict.SLOWER: "red"}
_STYLES |= dict.fromkeys(BROKEN, "bold red")
_LEFT_ALIGNED = ("ratio [95%]", "verdict")

Lines = Iterator[Text]


def render(document: Document, whole: bool = False) -> Lines:
    """Render one screen or, after it, the whole report."""
    first = screen.screen(document)
    for block in first.blocks:
        yield from (Text(line, "bold") for line in screen.wrap(block.title, screen.WIDTH))
        yield from _items(block.shown, screen.WIDTH)
        yield from [Text()] * (block.is_answer or block is first.blocks[-1])
    facts = first.facts + screen.TO_THE_REST * (not whole)
    yield from (Text(line, "dim") for line in screen.wrap(facts, screen.WIDTH))
    if not whole:
        return
    parts = {
        **{title: _items(items, WIDTH) for title, items in first.rest},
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
    answer = gate_summary.headline(document) or advice.one_line(document, WIDTH)
    yield from paragraph(answer, style="bold")


def render_cells(cells: Sequence[CellRow]) -> Lines:
    for cell in cells:
        for line in paragraph(f"{cell['id']}  {cell['status']}", "  "):
            line.highlight_regex(f"  ({'|'.join(BROKEN)})$", "bold red")
            yield line
        for text in filter(None, (phrases.loaded(cell["loaded"]), cell["reason"])):
            yield from paragraph(text, "      ")


def paragraph(text: str, indent: str = "", style: str = "") -> Lines:
    return (Text(indent + line, style) for line in screen.wrap(text, WIDTH - len(indent)))


def _items(items: list[sections.Item], width: int) -> Lines:
    for margin, text in screen.layout(items, width):
        yield Text.assemble((margin, _STYLES.get(margin.strip(), "bold")), text)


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
    notes = [phrases.rate(row), phrases.notes(row, baseline)]
    if row["output_changed"] is not False:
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
