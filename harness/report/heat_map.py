"""Draw the rows of the page's heat map. It has a square for each result, too many for Jinja."""

import math
from collections.abc import Iterable

from markupsafe import Markup

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.types import ResultRow
from harness.report.layout.html import escape
from harness.report.run import values
from harness.results.kinds import Status, Verdict


def squares(rows: Iterable[ResultRow]) -> Markup:
    return Markup("".join(map(_square, rows)))


def _square(row: ResultRow) -> str:
    if row["status"] != Status.OK:
        return f'<td class="{values.status_tone(row["status"])}">{row["status"]}</td>'
    ratio, classes = row["ratio"], _shade(row)
    text = f"{values.symbol(row)} {words.significant(ratio) if ratio else 'ok'}"
    if row["output_changed"]:
        classes += " striped"
        text += "*"
    time, pixels = words.duration(row["seconds"]), phrases.largest(row)
    hint = escape(f"{time}, {phrases.ratio(row)}, {phrases.verdict(row)}, pixels {pixels}")
    sorted_by = f' data-v="{ratio:.6g}"' if ratio else ""
    return f'<td class="{classes}"{sorted_by} title="{hint}">{text}</td>'


def _shade(row: ResultRow) -> str:
    """Choose a colour. Without a verdict, even a large ratio gets the faintest one."""
    doublings = abs(math.log2(row["ratio"] or 1))
    if row["verdict"] in (Verdict.FASTER, Verdict.SLOWER):
        if doublings > 1:
            return f"{row['verdict']}3"
        return f"{row['verdict']}2" if doublings > 0.3 else f"{row['verdict']}1"
    if doublings > 0.25:
        return "faster1" if (row["ratio"] or 1) < 1 else "slower1"
    return "plain"
