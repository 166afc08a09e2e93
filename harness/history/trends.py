"""A history in words, and as one HTML file of plots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from harness import words
from harness.analysis.document.fields import Row, grouped
from harness.analysis.moves import in_words
from harness.history.change_points import History, Series
from harness.report.page import fill
from harness.report.terminal import paragraph

WIDTH, HEIGHT = 1000, 100
MOST_PLOTS = 400
MOST_LINES = 40
# A plot spans at least this many doublings, so that noise looks as small as it is.
LEAST_SPAN = 0.5


@dataclass(frozen=True)
class Plot:
    cell: str
    case: str
    measure: str
    # The points of each line, as SVG has them.
    lines: list[str]
    low: str
    high: str
    changes: list[tuple[float, Row]]


def headline(document: Row) -> str:
    found = len(document["changes"])
    return (
        f"{words.count(found, 'change point') if found else 'No change point'} in "
        f"{words.count(document['runs'], 'run')}, from {document['first'][:10]} "
        f"to {document['last'][:10]}."
    )


def what(change: Row) -> str:
    if change["factor"]:
        return f"{change['kind']}: {words.significant(change['factor'])} times as long"
    texts = {"output": "the output changed", "error": "began to fail", "mended": "works again"}
    return texts[change["kind"]]


def cause(change: Row) -> str:
    texts = [
        in_words(rows) + ("" if cell == change["cell"] else ", in the baseline")
        for cell, rows in grouped(change["moved"], "cell").items()
    ]
    return "; ".join(texts) or "nothing moved in the lock"


def render_lines(document: Row) -> Iterator[Text]:
    yield from paragraph(headline(document), style="bold")
    changes = document["changes"]
    if len(changes) > MOST_LINES:
        yield Text(f"These are the last {MOST_LINES}.")
    for change in changes[-MOST_LINES:]:
        yield from paragraph(f"{change['created'][:10]}  {change['case']} in {change['cell']}")
        yield from paragraph(f"{what(change)}; {cause(change)}", "    ")


def render_page(history: History) -> str:
    series = sorted(history.series.values(), key=lambda own: (not own.changes, not own.is_ratio))
    plots = filter(None, (_plot(own, len(history.nights)) for own in series[:MOST_PLOTS]))
    return fill(
        "harness.history",
        "history.html",
        doc=history.document(),
        headline=headline,
        what=what,
        cause=cause,
        plots=list(plots),
        left_out=max(0, len(series) - MOST_PLOTS),
        size=f"{WIDTH} {HEIGHT}",
    )


def _plot(series: Series, nights: int) -> Plot | None:
    """Ratios get a line for each CPU, and times one for each machine."""
    spells = [
        [(night, math.log2(value)) for night, reading in points if (value := series.value(reading))]
        for points in series.spells.values()
    ]
    levels = [level for spell in spells for _, level in spell]
    if not levels:
        return None
    span = 1.1 * max(LEAST_SPAN, max(levels) - min(levels))
    top = (max(levels) + min(levels) + span) / 2

    def x(night: float) -> float:
        return round(WIDTH * (night + 0.5) / nights, 1)

    def line(spell: list[tuple[int, float]]) -> str:
        points = [f"{x(night)},{HEIGHT * (top - level) / span:.0f}" for night, level in spell]
        return " ".join(points * 2 if len(points) == 1 else points)

    last, label = series.last, words.significant if series.is_ratio else words.duration
    return Plot(
        cell=last.cell,
        case=last.case,
        measure=f"ratio to {last.against}" if series.is_ratio else "time",
        lines=[line(spell) for spell in spells if spell],
        low=label(2 ** (top - span)),
        high=label(2**top),
        changes=[(x(change["nights"][1] - 0.5), change) for change in series.changes],
    )
