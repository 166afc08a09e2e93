"""Show where the time went: as a table, and as a differential flame graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import words
from harness.report.layout.blocks import (
    Block,
    Column,
    ColumnKind,
    Paragraph,
    Table,
    TableRow,
    Tone,
    Value,
)
from harness.results.why import Box, MovedFunction


def moved_functions(moved: Sequence[MovedFunction]) -> Block:
    """List the functions that moved, with the time in each function itself."""
    if not moved:
        return Paragraph("No function moved beyond noise.")
    rows = []
    for row in moved:
        tone = Tone.SLOWER if row["after"] > row["before"] else Tone.FASTER
        times = Value(duration(row["before"])), Value(duration(row["after"]))
        rows.append(TableRow([Value(change(row), tone=tone), *times, Value(title(row))]))
    columns = [Column(name, ColumnKind.NUMBER) for name in ("change", "before", "after")]
    return Table([*columns, Column("function")], rows, one_line=True)


def duration(seconds: float) -> str:
    return words.duration(seconds) if seconds else "0"


def change(row: MovedFunction) -> str:
    seconds = row["after"] - row["before"]
    return ("+" if seconds > 0 else "-") + words.duration(abs(seconds))


def title(row: MovedFunction) -> str:
    name = words.clip(row["function"], 90)
    return name if row["library"] in (row["function"], "") else f"{name} ({row['library']})"


@dataclass(frozen=True)
class Placed:
    box: Box
    # In percent of the longer side's time.
    left: float
    width: float
    # A class of the heat map.
    colour: str


def place(
    boxes: Sequence[Box], moved: Sequence[MovedFunction], side: Literal["before", "after"]
) -> Iterator[Placed]:
    """Place the boxes of one side. Only the functions that moved beyond noise get a colour."""
    roots = [box for box in boxes if box["depth"] == 0]
    whole = max(sum(box["before"] for box in roots), sum(box["after"] for box in roots))
    largest = max((abs(box["own_change"]) for box in boxes), default=0)
    names = {(row["function"], row["library"]) for row in moved}
    # Where the next box of each depth begins.
    starts = {0: 0.0}
    for box in boxes:
        left, width = starts[box["depth"]], 100 * box[side] / whole
        starts |= {box["depth"]: left + width, box["depth"] + 1: left}
        colour, own = "plain", box["own_change"]
        if own and (box["function"], box["library"]) in names:
            level = 1 + min(2, int(3 * abs(own) / largest))
            colour = f"{'slower' if own > 0 else 'faster'}{level}"
        if width:
            yield Placed(box, left, width, colour)
