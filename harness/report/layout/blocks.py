"""The blocks in which every command gives its answer.

Blocks hold plain text. Only the renderers know widths, wrapping, colour and escaping.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Tone(StrEnum):
    """What a text means to the reader. Each renderer chooses how that looks."""

    PLAIN = "plain"
    QUIET = "quiet"
    STRONG = "strong"
    FASTER = "faster"
    SLOWER = "slower"
    CHANGED = "changed"
    FAILED = "failed"


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = Tone.PLAIN
    # Do not wrap it, because it holds a path, or people search for it with grep.
    one_line: bool = False


@dataclass(frozen=True)
class Code:
    """Commands, source code or a traceback. The lines are not wrapped, so they can be copied."""

    lines: Sequence[str]
    tone: Tone = Tone.PLAIN


@dataclass(frozen=True)
class Item:
    """One statement in a list. The label may be empty."""

    label: str
    text: str
    # Commands or source code, shown below the text.
    code: Sequence[str] = ()
    # A traceback. Only HTML has room for it.
    details: str | None = None
    # The tone of the label.
    tone: Tone = Tone.PLAIN
    # A shorter text, for a screen on which not everything fits.
    brief: str = ""
    # Such a screen shows only the first item of each topic.
    topic: str = ""


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]


class ColumnKind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    # A long text. The terminal shows it below its row. A column with no notes is left out.
    NOTE = "note"
    # A long name that several rows in a row share. The terminal shows it once, above them.
    GROUP = "group"


@dataclass(frozen=True)
class Column:
    title: str
    kind: ColumnKind = ColumnKind.TEXT


@dataclass(frozen=True)
class RatioPlot:
    """A ratio with its interval. Only HTML draws it."""

    ratio: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class BarPlot:
    # The name of each part, and its share of the whole width.
    parts: Sequence[tuple[str, float]]


# A large page has 200,000 values, and tuples are quicker to make than dataclasses.
class Value(NamedTuple):
    """What one row has in one column."""

    text: str
    # HTML sorts the column by this.
    number: float | None = None
    tone: Tone = Tone.PLAIN
    # A symbol before the text in HTML, so that colour is never the only sign.
    symbol: str = ""
    # A word after the text, such as "baseline".
    badge: str = ""
    plot: RatioPlot | BarPlot | None = None


class TableRow(NamedTuple):
    values: Sequence[Value]
    # Where not all rows fit, those with the lowest priority number stay.
    priority: float = 0
    # The filters of the HTML report read these two.
    verdict: str | None = None
    output_changed: bool = False


@dataclass(frozen=True)
class Table:
    """A table whose columns all have empty titles has no header."""

    columns: Sequence[Column]
    rows: Sequence[TableRow]
    # Keep each row on one line, however wide, for grep and for scripts.
    one_line: bool = False


class SectionKind(StrEnum):
    # The title is a whole sentence that answers the user's question.
    ANSWER = "answer"
    # One of several short sections that stand close together.
    SUMMARY = "summary"
    PLAIN = "plain"
    # Closed until the reader opens it, in the formats that can do that.
    FOLDED = "folded"


@dataclass(frozen=True)
class Section:
    """A heading, and the blocks below it."""

    title: str
    blocks: "Sequence[Block]" = ()
    kind: SectionKind = SectionKind.PLAIN
    tone: Tone = Tone.PLAIN
    # The target of links to it in HTML.
    anchor: str = ""


@dataclass(frozen=True)
class Screen:
    """Blocks that must fit a terminal of 80 columns."""

    content: "Sequence[Block]"


Block = Paragraph | Code | Items | Table | Section | Screen


def answer(title: str, *blocks: Block, tone: Tone = Tone.PLAIN) -> Section:
    return Section(title, blocks, SectionKind.ANSWER, tone)


def plain_items(texts: Sequence[str]) -> Items:
    return Items([Item("", text) for text in texts])


def text_row(*texts: str) -> TableRow:
    return TableRow([Value(text) for text in texts])
