"""Render blocks as HTML. The classes are those of `page.css`, and `page.js` sorts by `data-v`.

A large page has 200,000 values in its tables, for which Jinja is too slow.
"""

import html
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from harness import words
from harness.report.layout import tables
from harness.report.layout.blocks import (
    BarPlot,
    Block,
    Code,
    Item,
    Items,
    Paragraph,
    RatioPlot,
    Screen,
    Section,
    SectionKind,
    Table,
    TableRow,
    Tone,
    Value,
)

# Plots of ratios go from 1/4 to 4, on a log scale.
PLOT_DOUBLINGS = 2
# A smaller part of a bar has no room for its name.
_NAMED_SHARE = 0.09


def render(blocks: Sequence[Block]) -> str:
    """Render the blocks as a part of a page's body."""
    parts = []
    for are_summaries, neighbours in groupby(blocks, _is_summary):
        text = "\n".join(map(_block, neighbours))
        parts.append(f'<div class="findings">\n{text}\n</div>' if are_summaries else text)
    return "\n".join(parts)


# Most texts are names and short figures, which repeat.
@lru_cache(4096)
def escape(text: str) -> str:
    return html.escape(words.printable(text))


def _with_line_breaks(text: str) -> str:
    return escape(text).replace("\n", "<br>")


def _is_summary(block: Block) -> bool:
    return isinstance(block, Section) and block.kind == SectionKind.SUMMARY


@lru_cache
def _classes(tone: Tone, *names: str) -> str:
    if tone != Tone.PLAIN:
        names = (*names, tone)
    return f' class="{" ".join(names)}"' if names else ""


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return f"<p{_classes(block.tone)}>{_with_line_breaks(block.text)}</p>"
        case Code():
            return _code(block.lines)
        case Items():
            return "\n".join(("<dl>", *map(_item, block.items), "</dl>"))
        case Table():
            rows = "\n".join(tables.build(block, _HtmlTable(block)))
            return f'<div class="scroll"><table>\n{rows}\n</tbody></table></div>' if rows else ""
        case Section():
            return _section(block)
        case Screen():
            return render(block.content)


def _section(section: Section) -> str:
    title, body = _with_line_breaks(section.title), render(section.blocks)
    anchor = f' id="{escape(section.anchor)}"' if section.anchor else ""
    if section.kind == SectionKind.FOLDED:
        return f'<details{anchor} class="rest"><summary>{title}</summary>\n{body}\n</details>'
    tone = "" if section.tone == Tone.PLAIN else f' data-tone="{section.tone}"'
    if section.kind == SectionKind.ANSWER:
        return f'<section{anchor} class="answer"{tone}>\n<h1>{title}</h1>\n{body}\n</section>'
    return f"<section{anchor}{tone}>\n<h2>{title}</h2>\n{body}\n</section>"


def _code(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    return f'<pre class="code">{escape(text)}</pre>' if lines else ""


def _item(item: Item) -> str:
    body = f"<span>{escape(item.text)}</span>{_code(item.code)}"
    if item.details:
        body += f"<details><summary>Details</summary><pre>{escape(item.details)}</pre></details>"
    if not item.label:
        return f'<dd class="wide">{body}</dd>'
    return f"<dt{_classes(item.tone)}>{escape(item.label)}</dt>\n<dd>{body}</dd>"


class _HtmlTable:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._shown = tables.shown_positions(table)

    def header(self) -> list[str]:
        if not tables.has_header(self._table):
            return ["<tbody>"]
        titles = (escape(self._table.columns[position].title) for position in self._shown)
        headings = (f'<th scope="col"><button type="button">{t}</button></th>' for t in titles)
        return [f"<thead><tr>{''.join(headings)}</tr></thead>", "<tbody>"]

    def divider(self, group: Value) -> list[str]:
        # Each row names its group, because sorting moves the rows.
        return []

    def row(self, row: TableRow) -> list[str]:
        tags = "" if row.verdict is None else f' data-verdict="{escape(row.verdict)}"'
        if row.output_changed:
            tags += " data-changed"
        name, *others = (row.values[position] for position in self._shown)
        parts = [f'<th scope="row"{_attributes(name)}>{_content(name)}</th>']
        parts += (f"<td{_attributes(value)}>{_content(value)}</td>" for value in others)
        return [f"<tr{tags}>{''.join(parts)}</tr>"]


def _attributes(value: Value) -> str:
    sorted_by = "" if value.number is None else f' data-v="{value.number:.6g}"'
    return _classes(value.tone) + sorted_by


def _content(value: Value) -> str:
    text = escape(value.text)
    if value.symbol:
        text = f"{escape(value.symbol)} {text}"
    if value.badge:
        text += f" <em>{escape(value.badge)}</em>"
    if value.plot is None:
        return text
    if isinstance(value.plot, RatioPlot):
        return _ratio_plot(value.plot) + text
    return f"{_bar_plot(value.plot)}<small>{text}</small>"


def _ratio_plot(plot: RatioPlot) -> str:
    drawn = f'<b style="left:{_place(plot.ratio):.1f}%"></b>'
    if plot.low and plot.high:
        left, right = _place(plot.low), 100 - _place(plot.high)
        drawn = f'<i style="left:{left:.1f}%;right:{right:.1f}%"></i>{drawn}'
    return f'<span class="plot">{drawn}</span>'


def _place(ratio: float) -> float:
    """Return the position of a ratio, in percent from the plot's left edge."""
    return 50 + 50 * max(-1, min(1, math.log2(ratio) / PLOT_DOUBLINGS))


def _bar_plot(plot: BarPlot) -> str:
    parts = []
    for name, share in plot.parts:
        label = escape(name) if share > _NAMED_SHARE else ""
        parts.append(f'<i data-stage="{escape(name)}" style="width:{share:.1%}">{label}</i>')
    return f'<span class="bar">{"".join(parts)}</span>'
