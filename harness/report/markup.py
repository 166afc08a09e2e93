"""Render the table cells that sections of the page share. Columns sort by `data-v`.

A large page has 100,000 cells, so Jinja macros are too slow. Escape all text from users.
"""

import math
from html import escape

from markupsafe import Markup

from harness.analysis.document.types import Comparison
from harness.report import phrases
from harness.results.kinds import Basis, Verdict

MARKS = {Verdict.FASTER: "▼", Verdict.SLOWER: "▲", Verdict.SAME: "=", Verdict.INCONCLUSIVE: "?"}
# Plots of ratios go from 1/4 to 4, on a log scale.
PLOT_DOUBLINGS = 2


def mark(row: Comparison) -> str:
    if row["basis"] == Basis.SAME_CODE:
        return "≡"
    return MARKS[row["verdict"]] if row["verdict"] else ""


def number(value: float | None, text: object) -> Markup:
    return Markup(_number(value, str(text)))


def compared(row: Comparison) -> Markup:
    """Render three cells: the ratio with its plot, the verdict, and the largest difference."""
    judged = f'<td class="{row["verdict"] or ""}">{mark(row)} {escape(phrases.verdict(row))}</td>'
    kind = "n changed" if row["output_changed"] else "n"
    return Markup(_ratio(row) + judged + _number(row["max_abs_diff"], phrases.largest(row), kind))


def tags(row: Comparison) -> Markup:
    """Render the attributes that the page's filters read."""
    verdict = row["verdict"] or escape(str(row.get("status", "")))
    return Markup(f' data-verdict="{verdict}"{" data-changed" * bool(row["output_changed"])}')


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
