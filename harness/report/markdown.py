"""The report as Markdown that fits a pull-request comment, however large the run."""

import html
import re
from collections.abc import Iterable, Sequence

from harness import words
from harness.analysis.document.build import Document, Row
from harness.analysis.summary import upgrade_rows
from harness.analysis.verdicts import FASTER, INCONCLUSIVE, SLOWER
from harness.report import advice, gate_summary, phrases, sections
from harness.results.run import FAILED, OK

# GitHub takes 65,536 characters in a comment. This leaves room for a bot's own words.
LIMIT_BYTES = 58_000
_SECTION_BYTES = 5_000
_COMPARED = ("ratio [95%]", "verdict", "pixels")
_MEASURED = ("case", "cell", "time", *_COMPARED, "memory", "faults")


def render(document: Document) -> str:
    details = (f"- **{label}:** {escape(text, 900)}" for label, text in advice.details(document))
    warnings = (f"- **Warning:** {escape(w['message'], 600)}" for w in document["warnings"])
    problems = (
        f"- **{problem.status}:** {escape(problem.subject, 600)}<br>{escape(problem.reason, 1500)}"
        for problem in sections.problems(document)
    )
    parts = [
        "## imgmatrix",
        *_watch(document),
        f"**{escape(advice.headline(document), 500)}**",
        _fit(list(details), 2 * _SECTION_BYTES),
        escape(advice.facts(document), 600),
        _fit(list(warnings), _SECTION_BYTES),
        _titled("What did not run", _fit(list(problems), 2 * _SECTION_BYTES)),
        _titled("The best for the other cases", _others(document)),
        _titled("What each axis is worth, with the others held equal", _effects(document)),
        _folded("Pipelines against each other", _pipelines(document)),
        _folded("What each cell loaded", _cells(document)),
    ]
    text = "\n\n".join(filter(None, parts))
    room = LIMIT_BYTES - len(text.encode()) - len(sections.LEGEND) - 200
    results = _folded("Each case in each cell", _results(document, room))
    return (
        "\n\n".join(filter(None, (text, results, results and escape(sections.LEGEND, 900)))) + "\n"
    )


def escape(text: str, most: int = 200) -> str:
    """One line of plain text, in a table or out of it."""
    text = html.escape(words.clip(words.printable(text), most), quote=False)
    # An underscore inside a word, and brackets that no address follows, mean nothing.
    text = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", text)
    # A space of no width keeps a name from calling a user, and a number from citing an issue.
    text = re.sub(r"([@#])(?=\w)", r"\1&#8203;", text)
    return re.sub("[\n\u2028\u2029]", "<br>", text)


def _watch(document: Document) -> list[str]:
    verdict = gate_summary.headline(document)
    if verdict is None:
        return []
    details = [
        f"- **{label}:** {escape(text, 900)}" for label, text in gate_summary.details(document)
    ]
    rows = sorted(upgrade_rows(document), key=_urgency)
    table = _table(_MEASURED, (_result(row, row["against"]) for row in rows))
    return [
        f"**{escape(verdict, 600)}**",
        _fit(details, _SECTION_BYTES),
        _titled("Each cell that moved, against its former self", table),
        "### What to install",
    ]


def _others(document: Document) -> str:
    rows = (
        (best["against_case"], advice.brief(document, best), *_compared(best))
        for best in document["other_recommendations"]
    )
    return _table(("instead of", "best", *_COMPARED), rows)


def _effects(document: Document) -> str:
    rows = (
        ("" if number else title, row["case"], *_compared(row))
        for title, own in sections.telling_effects(document).items()
        for number, row in enumerate(own)
    )
    return _table(("change", "case", *_COMPARED), rows)


def _pipelines(document: Document) -> str:
    pipelines, results = (
        sections.pipelines_of_one_cell(document),
        sections.results_by_pair(document),
    )
    rows = (
        (
            *(row["case"], phrases.ratio(row), phrases.verdict(row), phrases.difference(row)),
            sections.stage_times(results[row["cell"], row["case"]]),
        )
        for row in pipelines
    )
    table = _table(("case", *_COMPARED, "stages"), rows)
    return table and f"In {escape(pipelines[0]['cell'])}, against each family's first.\n\n{table}"


def _cells(document: Document) -> str:
    rows = ((cell["id"], cell["status"], phrases.loaded(cell)) for cell in document["cells"])
    return _table(("cell", "status", "loaded"), rows)


def _results(document: Document, room: int) -> str:
    stopped = {cell["id"] for cell in document["cells"] if cell["status"] != OK}
    results = [r for r in document["results"] if r["status"] == OK or r["cell"] not in stopped]
    lines = [_line(_result(row, document["baseline"])) for row in results]
    if sum(len(line.encode()) + 1 for line in lines) > room - 300:
        lines = [lines[n] for n in sorted(range(len(lines)), key=lambda n: _urgency(results[n]))]
    return _headed(_MEASURED, lines, room)


def _result(row: Row, baseline: str) -> Sequence[str]:
    if row["status"] != OK:
        return row["case"], row["cell"], "", "", row["status"], "", "", ""
    against = f" against {row['against']}" if row["against"] not in (baseline, row["cell"]) else ""
    return (
        *(row["case"], row["cell"] + against),
        ", ".join(filter(None, (words.duration(row["seconds"]), phrases.rate(row)))),
        *_compared(row),
        *(words.memory(row["peak_bytes"]), words.amount(row["page_faults"])),
    )


def _urgency(row: Row) -> tuple[int, float]:
    """The order of rows when not all fit."""
    verdicts = (row["verdict"] == word for word in (FASTER, INCONCLUSIVE))
    tests = [row["status"] == FAILED, row["verdict"] == SLOWER, row["output_changed"], *verdicts]
    ratio = row["ratio"] or 1
    return next((n for n, test in enumerate(tests) if test), len(tests)), min(ratio, 1 / ratio)


def _compared(row: Row) -> tuple[str, str, str]:
    pixels = phrases.largest(row)
    if row["output_changed"]:
        pixels += f" ({row['output_note'] or row['first_changed_stage']})"
    return phrases.ratio(row), phrases.verdict(row), pixels


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return _headed(headings, [_line(row) for row in rows], _SECTION_BYTES)


def _headed(headings: Sequence[str], lines: Sequence[str], room: int) -> str:
    head = f"{_line(headings)}\n{'|---' * len(headings)}|\n"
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
