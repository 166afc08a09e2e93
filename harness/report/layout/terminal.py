"""Render blocks for a terminal: 80 columns for a screen, and 100 for the rest."""

import re
import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness import words
from harness.redaction import redact
from harness.report.layout import tables
from harness.report.layout.blocks import (
    Block,
    Code,
    ColumnKind,
    Item,
    Items,
    Paragraph,
    Screen,
    Section,
    SectionKind,
    Table,
    TableRow,
    Tone,
    Value,
)

WIDTH, SCREEN_WIDTH = 100, 80
INDENT = 2
# The styles have rich's names.
_STYLES = {
    Tone.PLAIN: "",
    Tone.QUIET: "dim",
    Tone.STRONG: "bold",
    Tone.FASTER: "green",
    Tone.SLOWER: "red",
    Tone.CHANGED: "yellow",
    Tone.FAILED: "bold red",
}
_BEFORE_WHEEL = re.compile(r" (?=[\w./+-]+\.whl\b)")


class Span(NamedTuple):
    text: str
    style: str = ""


StyledLine = list[Span]


def render(blocks: Sequence[Block]) -> str:
    """Render the blocks without colour."""
    return "".join(f"{plain(line)}\n" for line in styled_lines(blocks))


def styled_lines(blocks: Sequence[Block], width: int = WIDTH) -> Iterator[StyledLine]:
    previous = None
    for block in blocks:
        if lines := list(_block(block, 0, width)):
            if previous and _stand_apart(previous, block):
                yield []
            yield from lines
            previous = block


def plain(line: StyledLine) -> str:
    return "".join(span.text for span in line)


def screen_height(blocks: Sequence[Block]) -> int:
    """Count the rows that the blocks fill on a screen. A long line of code fills several."""
    lengths = (_columns(plain(line)) for line in styled_lines(blocks, SCREEN_WIDTH))
    return sum(1 + max(length - 1, 0) // SCREEN_WIDTH for length in lengths)


def _stand_apart(above: Block, below: Block) -> bool:
    if isinstance(above, Section) and isinstance(below, Section):
        return not above.kind == below.kind == SectionKind.SUMMARY
    return isinstance(above, Section | Screen) or isinstance(below, Section | Screen)


def _block(block: Block, indent: int, width: int) -> Iterator[StyledLine]:
    match block:
        case Paragraph(one_line=True):
            yield from _unwrapped([block.text], indent, _STYLES[block.tone])
        case Paragraph():
            yield from _wrapped(block.text, indent, width, _STYLES[block.tone])
        case Code():
            yield from _unwrapped(block.lines, indent, _STYLES[block.tone])
        case Items():
            yield from _items(block.items, indent, width)
        case Table(one_line=True):
            yield from tables.build(block, _TerminalTable(block, indent, sys.maxsize))
        case Table():
            yield from tables.build(block, _TerminalTable(block, indent, width))
        case Section():
            yield from _wrapped(block.title, indent, width, _title_style(block, indent))
            for inner in block.blocks:
                yield from _block(inner, indent + INDENT, width)
        case Screen():
            yield from styled_lines(block.content, SCREEN_WIDTH)


def _title_style(section: Section, indent: int) -> str:
    if section.tone == Tone.FAILED:
        return _STYLES[Tone.FAILED]
    return "" if indent else "bold"


def _wrapped(text: str, indent: int, width: int, style: str = "") -> list[StyledLine]:
    return [[Span(" " * indent + line, style)] for line in _wrap(text, width - indent)]


def _unwrapped(texts: Sequence[str], indent: int, style: str = "") -> list[StyledLine]:
    return [[Span(" " * indent + line, style)] for line in _split(texts)]


def _split(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in _safe(text).split("\n")]


def _safe(text: str) -> str:
    # A secret must be hidden before it is wrapped, since half of one is not recognised.
    return words.printable(redact(text))


def _wrap(text: str, width: int) -> list[str]:
    lines = []
    for paragraph in _safe(text).expandtabs().split("\n"):
        for line in textwrap.wrap(paragraph, width, break_on_hyphens=False):
            if line.isascii():
                lines.append(line)
            else:
                from rich.cells import chop_cells

                lines += chop_cells(line, width)
    return lines


def _columns(text: str) -> int:
    """Measure a text. Some characters fill two columns."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _items(items: Sequence[Item], indent: int, width: int) -> Iterator[StyledLine]:
    labels = [_safe(item.label) for item in items]
    label_width = max((_columns(label) + 2 for label in labels if label), default=0)
    # Without labels, only a deeper indent shows that an item goes on.
    text_indent = indent + (label_width or INDENT)
    for label, item in zip(labels, items, strict=True):
        first, *rest = _wrap(item.text, width - text_indent) or [""]
        margin = " " * indent + label + " " * (label_width - _columns(label))
        yield [Span(margin, _STYLES[item.tone] or "bold"), Span(first)]
        for line in rest:
            yield [Span(" " * text_indent + line)]
        yield from _item_code(item.code, text_indent, width)


def _item_code(code: Sequence[str], indent: int, width: int) -> list[StyledLine]:
    lines = []
    for line in _split(code):
        if _columns(line) > width:
            lines += _BEFORE_WHEEL.sub(_continuation, line).split("\n")
        else:
            lines.append(line)
    # Code that is too wide starts further left, if it then fits.
    spare = width - max(map(_columns, lines), default=0)
    if 0 <= spare < indent:
        indent = spare
    return [[Span(" " * indent + line)] for line in lines]


def _continuation(space: re.Match[str]) -> str:
    """Continue a command before a wheel's long name, unless that is in quotes or a comment."""
    before = space.string[: space.start()]
    try:
        shlex.split(before)
    except ValueError:
        return " "
    return " " if "#" in before else " \\\n  "


def _value_text(value: Value) -> str:
    return words.printable(tables.plain_text(value))


class _TerminalTable:
    """Fits each column to its values.

    The first column holds names. A name that is too long gets a line of its own. So does a long
    text in the last column.
    """

    def __init__(self, table: Table, indent: int, width: int) -> None:
        self._table, self._indent, self._width = table, indent, width
        self._notes = tables.positions(table, ColumnKind.NOTE)
        self._name, *self._others = tables.positions(table, ColumnKind.TEXT, ColumnKind.NUMBER)
        self._is_grouped = bool(tables.positions(table, ColumnKind.GROUP))
        self._row_indent = indent + INDENT if self._is_grouped else indent
        self._widths = {position: self._widest(position) for position in self._others}
        self._long_text = self._position_of_long_text()
        fixed = [size for position, size in self._widths.items() if position != self._long_text]
        names_end = self._row_indent + self._widest(self._name)
        is_roomy = names_end + sum(fixed) + 2 * len(self._others) <= width
        self._gap = "  " if is_roomy else " "
        room = width - sum(fixed) - len(self._gap) * len(self._others)
        self._names_end = min(names_end, room)

    def header(self) -> list[StyledLine]:
        if self._is_grouped or not tables.has_header(self._table):
            return []
        return self.divider(Value(self._table.columns[self._name].title))

    def divider(self, group: Value) -> list[StyledLine]:
        titles = [Value(column.title, tone=Tone.STRONG) for column in self._table.columns]
        return self._lines(group._replace(tone=Tone.STRONG), self._indent, titles)

    def row(self, row: TableRow) -> list[StyledLine]:
        lines = self._lines(row.values[self._name], self._row_indent, row.values)
        for position in self._notes:
            lines += self._below(row.values[position])
        return lines

    def _position_of_long_text(self) -> int | None:
        if not self._others:
            return None
        last = self._others[-1]
        is_text = self._table.columns[last].kind == ColumnKind.TEXT
        return last if is_text and self._widths[last] > self._width // 4 else None

    def _widest(self, position: int) -> int:
        texts = [_value_text(row.values[position]) for row in self._table.rows]
        return max(map(_columns, [self._table.columns[position].title, *texts]))

    def _below(self, value: Value) -> list[StyledLine]:
        indent = self._row_indent + 2 * INDENT
        return _wrapped(value.text, indent, self._width, _STYLES[value.tone])

    def _lines(self, name: Value, indent: int, values: Sequence[Value]) -> list[StyledLine]:
        above, below = [], []
        start = " " * indent + _value_text(name)
        if self._table.columns[self._name].kind == ColumnKind.NUMBER:
            start = start.rjust(self._names_end)
        if not start.isprintable() or _columns(start) > self._names_end:
            above = _wrapped(_value_text(name), indent, self._width, _STYLES[name.tone])
            start = ""
        line = [Span(start + " " * (self._names_end - _columns(start)), _STYLES[name.tone])]
        for position in self._others:
            value = values[position]
            text = self._gap + self._aligned(position, _value_text(value))
            if position == self._long_text and _columns(plain(line) + text) > self._width:
                below = self._below(value)
            else:
                line.append(Span(text, _STYLES[value.tone]))
        return [*above, *_without_trailing_space(line), *below]

    def _aligned(self, position: int, text: str) -> str:
        if position == self._long_text:
            return text
        padding = " " * (self._widths[position] - _columns(text))
        if self._table.columns[position].kind == ColumnKind.NUMBER:
            return padding + text
        return text + padding


def _without_trailing_space(line: StyledLine) -> list[StyledLine]:
    """Return the line, or no line if it is blank."""
    for end in range(len(line), 0, -1):
        last = line[end - 1]
        if last.text.strip():
            return [[*line[: end - 1], Span(last.text.rstrip(), last.style)]]
    return []
