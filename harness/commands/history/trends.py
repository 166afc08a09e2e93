"""Show a history in the terminal, and as one HTML file of plots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from harness import words
from harness.analysis.document.groups import group_by
from harness.commands.history.change_points import (
    ChangePoint,
    History,
    HistoryDocument,
    Series,
    SeriesCounts,
)
from harness.environment.difference import in_words
from harness.report.page import fill
from harness.report.terminal import paragraph
from harness.results.kinds import ChangeKind

WIDTH, HEIGHT = 1000, 100
MOST_PLOTS = 400
MOST_LINES = 40
# A plot spans at least this many doublings, so that noise looks as small as it is.
LEAST_SPAN = 0.5
_TEXTS = {
    ChangeKind.OUTPUT: "the output changed",
    ChangeKind.ERROR: "began to fail",
    ChangeKind.FIXED: "works again",
}


@dataclass(frozen=True)
class Plot:
    cell: str
    case: str
    measure: str
    # The points of each line, in SVG's syntax.
    lines: list[str]
    low: str
    high: str
    changes: list[tuple[float, ChangePoint]]


def headline(document: HistoryDocument) -> str:
    runs = (
        f"{words.count(document['runs'], 'run')}, from {document['first'][:10]} "
        f"to {document['last'][:10]}"
    )
    if document["changes"]:
        return f"{words.count(len(document['changes']), 'change point')} in {runs}."
    if not _counted(document["compared"]):
        return f"Nothing could be compared in {runs}."
    partly = ", but not all could be compared" * bool(_counted(document["not_compared"]))
    return f"No change point in {runs}{partly}."


def coverage(document: HistoryDocument) -> str:
    compared, missed = _counted(document["compared"]), _counted(document["not_compared"])
    text = f"Of {document['series']} series, these were compared: {compared or 'none'}."
    if missed:
        text += f" Not compared: {missed}."
    if document["not_compared"]["times"]:
        text += " A ratio needs four nights on one kind of CPU, and a time four on one machine."
    return text


def _counted(counts: SeriesCounts) -> str:
    return ", ".join(f"the {name} of {number}" for name, number in counts.items() if number)


def what(change: ChangePoint) -> str:
    if change["factor"]:
        return f"{change['kind']}: {words.significant(change['factor'])} times as long"
    if change["growth_bytes"] is not None:
        return f"memory now grows by {change['growth_bytes']:,} bytes for each call"
    size = f" by up to {words.levels(change['max_abs_diff'])} levels"
    return _TEXTS[change["kind"]] + size * bool(change["max_abs_diff"])


def cause(change: ChangePoint) -> str:
    texts = [
        in_words(rows) + ("" if cell == change["cell"] else ", in the baseline")
        for cell, rows in group_by(change["moved"], lambda move: move["cell"]).items()
    ]
    return "; ".join(texts) or "nothing moved in the lock"


def render_lines(document: HistoryDocument) -> Iterator[Text]:
    yield from paragraph(headline(document), style="bold")
    yield from paragraph(coverage(document))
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
        "harness.commands.history",
        "history.html",
        doc=history.document(),
        headline=headline,
        coverage=coverage,
        what=what,
        cause=cause,
        plots=list(plots),
        left_out=max(0, len(series) - MOST_PLOTS),
        size=f"{WIDTH} {HEIGHT}",
    )


def _plot(series: Series, nights: int) -> Plot | None:
    """Draw ratios with a line for each CPU, and times with a line for each machine."""
    segments = [
        [(night, math.log2(value)) for night, reading in points if (value := series.value(reading))]
        for points in series.segments.values()
    ]
    levels = [level for segment in segments for _, level in segment]
    if not levels:
        return None
    span = 1.1 * max(LEAST_SPAN, max(levels) - min(levels))
    top = (max(levels) + min(levels) + span) / 2

    def x(night: float) -> float:
        return round(WIDTH * (night + 0.5) / nights, 1)

    def line(segment: list[tuple[int, float]]) -> str:
        points = [f"{x(night)},{HEIGHT * (top - level) / span:.0f}" for night, level in segment]
        return " ".join(points * 2 if len(points) == 1 else points)

    last, label = series.last, words.significant if series.is_ratio else words.duration
    return Plot(
        cell=last.cell,
        case=last.case,
        measure=f"ratio to {last.against}" if series.is_ratio else "time",
        lines=[line(segment) for segment in segments if segment],
        low=label(2 ** (top - span)),
        high=label(2**top),
        changes=[(x(change["nights"][1] - 0.5), change) for change in series.changes],
    )
