"""Render the report as Markdown that fits a pull-request comment, however large the run."""

import html
import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import accumulate

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.summary import upgrade_rows
from harness.analysis.document.types import Comparison, Document, ResultRow
from harness.report.run import advice, screen, sections
from harness.results.kinds import Status, Verdict

# GitHub takes 65,536 characters in a comment. This leaves room for a bot's own text.
LIMIT_BYTES = 58_000
_SECTION_BYTES, _LIST_BYTES = 4_000, 2_500
_COMPARED = ("ratio [95%]", "verdict", "pixels")
_MEASURED = ("case", "cell", "time", *_COMPARED, "memory", "faults")


def render(document: Document) -> str:
    first = screen.screen(document)
    parts = [
        "## imgmatrix",
        *(f"**{escape(b.title, 500)}**\n\n{_bullets(b.shown)}".strip() for b in first.blocks),
        escape(first.facts, 600),
        *(_folded(title, _bullets(items)) for title, items in first.rest),
        _titled("Each upgraded cell, against its previous versions", _upgrades(document)),
        _titled("The best choice for the other cases", _others(document)),
        _titled("The effect of each axis, with the others unchanged", _effects(document)),
        _folded("Pipelines against each other", _pipelines(document)),
        _folded("What each cell loaded", _cells(document)),
    ]
    text = "\n\n".join(filter(None, parts))
    room = LIMIT_BYTES - len(text.encode()) - len(sections.LEGEND) - 200
    results = _folded("Each case in each cell", _results(document, room))
    return f"{text}\n\n{results}\n\n{escape(sections.LEGEND, 900)}\n" if results else f"{text}\n"


def escape(text: str, most: int = 200) -> str:
    """Escape text so that it stays one line of plain text, also in a table."""
    text = html.escape(words.clip(words.printable(text), most), quote=False)
    # An underscore inside a word, and brackets with no address after them, are not markup.
    text = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", text)
    # A zero-width space stops @name from notifying a user, and #1 from linking to an issue.
    text = re.sub(r"([@#])(?=\w)", r"\1&#8203;", text)
    # At the start of a line, these would begin a list or a heading.
    text = re.sub(r"^(\s*\d*)([-+#.)])(?=[\s#-])", r"\1\\\2", text)
    return re.sub("[\n\u2028\u2029]", "<br>", text)


def _bullets(items: Sequence[sections.Item]) -> str:
    def bullet(item: sections.Item) -> str:
        text = f"- {f'**{escape(item.label)}:** ' * bool(item.label)}{escape(item.text, 1500)}"
        if not item.typed:
            return text
        code = words.printable("\n".join(item.typed))
        # A fence ends only at as many backticks as began it.
        fence = "```" + max(re.findall("`+", code), key=len, default="")
        return f"{text}\n" + textwrap.indent(f"{fence}\n{code}\n{fence}", "  ")

    return _fit(list(map(bullet, items)), _LIST_BYTES)


def _upgrades(document: Document) -> str:
    rows = sorted(upgrade_rows(document), key=_priority)
    return _table(_MEASURED, (_result(row, row["against"]) for row in rows))


def _others(document: Document) -> str:
    rows = (
        (best["against_case"] or "", advice.brief(document, best), *_compared(best))
        for best in document["other_recommendations"]
    )
    return _table(("instead of", "best", *_COMPARED), rows)


def _effects(document: Document) -> str:
    rows = (
        ("" if number else title, row["case"], *_compared(row))
        for title, own in sections.main_effects(document).items()
        for number, row in enumerate(own)
    )
    return _table(("change", "case", *_COMPARED), rows)


def _pipelines(document: Document) -> str:
    pipelines = sections.pipelines_of_one_cell(document)
    rows = (
        (row["case"], phrases.ratio(row), phrases.verdict(row), phrases.difference(row), times)
        for row, times in pipelines
    )
    table = _table(("case", *_COMPARED, "stages"), rows)
    cell = escape(pipelines[0][0]["cell"]) if pipelines else ""
    return table and f"In {cell}, against the first of each family.\n\n{table}"


def _cells(document: Document) -> str:
    rows = ((c["id"], c["status"], phrases.loaded(c["loaded"])) for c in document["cells"])
    return _table(("cell", "status", "loaded"), rows)


def _results(document: Document, room: int) -> str:
    working = {cell["id"] for cell in document["cells"] if cell["status"] == Status.OK}
    results = [r for r in document["results"] if r["status"] == Status.OK or r["cell"] in working]
    sizes = (len(_line(_result(row, document["baseline"])).encode()) + 1 for row in results)
    if any(total > room - 300 for total in accumulate(sizes)):
        results.sort(key=_priority)
    return _table(_MEASURED, (_result(row, document["baseline"]) for row in results), room)


def _result(row: ResultRow, baseline: str) -> Sequence[str]:
    if row["status"] != Status.OK:
        return row["case"], row["cell"], "", "", row["status"], "", "", ""
    notes = phrases.notes(row, baseline)
    return (
        *(row["case"], row["cell"] + f" ({notes})" * bool(notes)),
        ", ".join(filter(None, (words.duration(row["seconds"]), phrases.rate(row)))),
        *_compared(row),
        *(words.memory(row["peak_bytes"]), words.amount(row["page_faults"])),
    )


def _priority(row: ResultRow) -> tuple[int, float]:
    """Sort the most important rows first, in case not all fit."""
    verdict, ratio, failed = row["verdict"], row["ratio"] or 1, row["status"] == Status.FAILED
    tests = [failed, verdict == Verdict.SLOWER, row["output_changed"]]
    tests += [verdict == Verdict.FASTER, verdict == Verdict.INCONCLUSIVE]
    return next((n for n, test in enumerate(tests) if test), len(tests)), min(ratio, 1 / ratio)


def _compared(row: Comparison) -> tuple[str, str, str]:
    pixels = phrases.largest(row)
    if row["output_changed"]:
        pixels += f" ({row['output_note'] or row['first_changed_stage']})"
    if row["output_scale"]:
        pixels += f", scale: {row['output_scale']}"
    return phrases.ratio(row), phrases.verdict(row), pixels


def _table(names: Sequence[str], rows: Iterable[Sequence[str]], room: int = _SECTION_BYTES) -> str:
    lines = [_line(row) for row in rows]
    head = f"{_line(names)}\n{'|---' * len(names)}|\n"
    return head + _fit(lines, room - len(head)) if lines else ""


def _line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, texts))} |"


def _fit(lines: Sequence[str], room: int) -> str:
    room -= 100
    for number, line in enumerate(lines):
        room -= len(line.encode()) + 1
        if room < 0:
            rest = f"{len(lines) - number} more are in the HTML and JSON reports."
            return "\n".join((*lines[:number], "", rest))
    return "\n".join(lines)


def _titled(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
