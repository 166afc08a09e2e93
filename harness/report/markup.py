"""Render the cells that the page's tables share, and its largest tables. Columns sort by `data-v`.

A large page has 200,000 cells, so Jinja is too slow for them. Escape all text from users.
"""

import html
import math
from collections.abc import Iterable
from functools import lru_cache

from markupsafe import Markup

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.types import Comparison, Document, PipelineRow, ResultRow
from harness.report.run import sections
from harness.results.kinds import Basis, Status, Verdict
from harness.suites import parse_case_id

# Most texts are names and short figures, which repeat.
escape = lru_cache(4096)(html.escape)

MARKS = {Verdict.FASTER: "▼", Verdict.SLOWER: "▲", Verdict.SAME: "=", Verdict.INCONCLUSIVE: "?"}
# Plots of ratios go from 1/4 to 4, on a log scale.
PLOT_DOUBLINGS = 2


def number(value: float | None, text: object) -> Markup:
    return Markup(_number(value, str(text)))


def compared(row: Comparison) -> Markup:
    return Markup(_compared(row))


def tags(row: Comparison) -> Markup:
    return Markup(_tags(row))


def heat(rows: Iterable[ResultRow]) -> Markup:
    return Markup("".join(map(_heat, rows)))


def results(document: Document) -> Markup:
    return Markup("\n".join(_result(row, document["baseline"]) for row in document["results"]))


def stages(rows: Iterable[tuple[ResultRow, float]]) -> Markup:
    """Render each result's stages as a bar, on the scale of the time that comes with it."""
    return Markup("\n".join(_stages(row, longest) for row, longest in rows))


def pipelines(document: Document) -> Markup:
    found = sections.by_pair(document)
    rows = (row for row in document["pipelines"] if row["case"] != row["against_case"])
    return Markup("\n".join(_pipeline(r, found[r["cell"], r["case"]]["layout"]) for r in rows))


def _heat(row: ResultRow) -> str:
    if row["status"] != Status.OK:
        return _status(row)
    ratio, changed = row["ratio"], bool(row["output_changed"])
    hint = words.duration(row["seconds"]), phrases.ratio(row), phrases.verdict(row)
    sorted_by = f' data-v="{ratio:.6g}"' if ratio else ""
    return (
        f'<td class="{_shade(row)}{" striped" * changed}"{sorted_by} '
        f'title="{", ".join(hint)}, pixels {escape(phrases.largest(row))}">'
        f"{_mark(row)} {words.significant(ratio) if ratio else 'ok'}{'*' * changed}</td>"
    )


def _shade(row: ResultRow) -> str:
    """Choose a heat map colour. Without a verdict, even a large ratio gets the faintest one."""
    size = abs(math.log2(row["ratio"] or 1))
    if row["verdict"] in (Verdict.FASTER, Verdict.SLOWER):
        return f"{row['verdict']}{1 + (size > 0.3) + (size > 1)}"
    if size > 0.25:
        return "faster1" if (row["ratio"] or 1) < 1 else "slower1"
    return "plain"


def _result(row: ResultRow, baseline: str) -> str:
    notes = phrases.notes(row, baseline)
    cell = f"<td>{escape(row['cell'])}{notes and f'<br><small>{escape(notes)}</small>'}</td>"
    if row["status"] != Status.OK:
        empty = '<td class="n"></td>'
        return _row(row, row["case"], cell, empty * 2, _status(row), empty * 4, "<td></td>")
    rate = phrases.rate(row)
    return _row(
        *(row, row["case"], cell, _time(row), _compared(row)),
        _number(row["peak_bytes"], words.memory(row["peak_bytes"])),
        _number(row["page_faults"], words.amount(row["page_faults"])),
        _number(row["per_second"] if rate else None, rate),
        _text(phrases.difference(row)),
    )


def _stages(row: ResultRow, longest: float) -> str:
    shares = ((escape(s["name"]), s["seconds"] / longest) for s in row["stages"] if s["seconds"])
    bar = "".join(
        f'<i data-stage="{name}" style="width:{share:.1%}">{name * (share > 0.09)}</i>'
        for name, share in shares
    )
    times = html.escape(sections.stage_times(row))
    drawn = f'<td><span class="bar">{bar}</span><small>{times}</small></td>'
    return _row(row, row["case"], _text(row["cell"]), _time(row), drawn)


def _pipeline(row: PipelineRow, layout: str | None) -> str:
    known = (stage for stage in row["stages"] if stage["max_abs_diff"] is not None)
    levels = ", ".join(f"{stage['name']} {words.levels(stage['max_abs_diff'])}" for stage in known)
    names = _text(row["case"]), _text(parse_case_id(row["against_case"]).variant)
    rest = _text(f"{levels} {row['output_note'] or ''}"), _text(layout or "")
    return _row(row, row["cell"], *names, _compared(row), *rest)


def _row(row: Comparison, heading: str, *cells: str) -> str:
    return f'<tr{_tags(row)}><th scope="row">{escape(heading)}</th>{"".join(cells)}</tr>'


def _tags(row: Comparison) -> str:
    """Render the attributes that the page's filters read."""
    verdict = row["verdict"] or escape(str(row.get("status", "")))
    return f' data-verdict="{verdict}"{" data-changed" * bool(row["output_changed"])}'


def _compared(row: Comparison) -> str:
    """Render three cells: the ratio with its plot, the verdict, and the largest difference."""
    judged = f'<td class="{row["verdict"] or ""}">{_mark(row)} {escape(phrases.verdict(row))}</td>'
    kind = "n changed" if row["output_changed"] else "n"
    return _ratio(row) + judged + _number(row["max_abs_diff"], phrases.largest(row), kind)


def _mark(row: Comparison) -> str:
    if row["basis"] == Basis.SAME_CODE:
        return "≡"
    return MARKS[row["verdict"]] if row["verdict"] else ""


def _status(row: ResultRow) -> str:
    return f'<td class="{row["status"]}">{row["status"]}</td>'


def _time(row: ResultRow) -> str:
    return _number(row["seconds"], words.duration(row["seconds"]))


def _text(text: str) -> str:
    return f"<td>{escape(text)}</td>"


def _number(value: float | None, text: str, kind: str = "n") -> str:
    sorted_by = "" if value is None else f' data-v="{value:.6g}"'
    return f'<td class="{kind}"{sorted_by}>{escape(text)}</td>'


def _ratio(row: Comparison) -> str:
    if row["ratio"] is None:
        return '<td class="ratio n">-</td>'
    plot = f'<b style="left:{_place(row["ratio"]):.1f}%"></b>'
    if row["ratio_low"] and row["ratio_high"]:
        left, right = _place(row["ratio_low"]), 100 - _place(row["ratio_high"])
        plot = f'<i style="left:{left:.1f}%;right:{right:.1f}%"></i>{plot}'
    return (
        f'<td class="ratio n" data-v="{row["ratio"]:.6g}">'
        f'<span class="plot {row["verdict"] or ""}">{plot}</span>{phrases.ratio(row)}</td>'
    )


def _place(ratio: float) -> float:
    """Return the position of a ratio, in percent from the plot's left edge."""
    return 50 + 50 * max(-1, min(1, math.log2(ratio) / PLOT_DOUBLINGS))
