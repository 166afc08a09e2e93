"""Render blocks as Markdown that fits a comment on a pull request, however large they are."""

import html
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness import words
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

# GitHub takes 65,536 characters in a comment. This leaves room for a bot's own text.
LIMIT_BYTES = 58_000
_TABLE_BYTES, _LIST_BYTES = 4_000, 2_500
_TITLE_CHARACTERS, _TEXT_CHARACTERS, _VALUE_CHARACTERS = 500, 1_500, 200
# Room for the line that says how much is left out.
_NOTICE_BYTES = 100


def render(blocks: Sequence[Block]) -> str:
    """Give each list and table a small share of the limit, and the last table all that is left."""
    text = _Markdown().document(blocks)
    if all_tables := list(_tables(blocks)):
        last = all_tables[-1]
        others = _size(text) - _size(_table(last, _TABLE_BYTES))
        room = max(_TABLE_BYTES, LIMIT_BYTES - others - 2 * _NOTICE_BYTES)
        text = _Markdown(last, room).document(blocks)
    return text


def _escape(text: str, most: int) -> str:
    """Escape text so that it stays one line of plain text, also in a table."""
    text = html.escape(words.clip(words.printable(text), most), quote=False)
    # An underscore inside a word, and brackets with no address after them, are not markup.
    text = re.sub(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", text)
    # A zero-width space stops @name from notifying a user, and #1 from linking to an issue.
    text = re.sub(r"([@#])(?=\w)", r"\1&#8203;", text)
    # At the start of a line, these would begin a list or a heading.
    text = re.sub(r"^(\s*\d*)([-+#.)])(?=[\s#-])", r"\1\\\2", text)
    return re.sub("[\n\u2028\u2029]", "<br>", text)


class _Markdown:
    def __init__(self, large_table: Table | None = None, large_room: int = 0) -> None:
        self._large_table, self._large_room = large_table, large_room

    def document(self, blocks: Sequence[Block]) -> str:
        parts = [f"{text}\n" for text in map(self._block, blocks) if text]
        return _first_lines(["## imgmatrix\n", *parts], LIMIT_BYTES)

    def _blocks(self, blocks: Sequence[Block]) -> str:
        return "\n\n".join(filter(None, map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        match block:
            case Paragraph(tone=Tone.STRONG):
                return f"**{_escape(block.text, _TEXT_CHARACTERS)}**"
            case Paragraph():
                return _escape(block.text, _TEXT_CHARACTERS)
            case Code():
                return _fenced(block.lines)
            case Items():
                return _first_lines([_bullet(item) for item in block.items], _LIST_BYTES)
            case Table():
                room = self._large_room if block is self._large_table else _TABLE_BYTES
                return _table(block, room)
            case Section():
                return self._section(block)
            case Screen():
                return self._blocks(block.content)

    def _section(self, section: Section) -> str:
        body = self._blocks(section.blocks)
        if section.kind == SectionKind.FOLDED:
            # This line is HTML, in which Markdown's escapes would show.
            title = words.clip(" ".join(section.title.split()), _TITLE_CHARACTERS)
            title = html.escape(words.printable(title)).replace("@", "@&#8203;")
            return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
        title = _escape(section.title, _TITLE_CHARACTERS)
        heading = f"### {title}" if section.kind == SectionKind.PLAIN else f"**{title}**"
        return f"{heading}\n\n{body}".strip()


def _tables(blocks: Sequence[Block]) -> Iterator[Table]:
    for block in blocks:
        if isinstance(block, Table):
            yield block
        elif isinstance(block, Section):
            yield from _tables(block.blocks)
        elif isinstance(block, Screen):
            yield from _tables(block.content)


def _bullet(item: Item) -> str:
    text = _escape(item.text, _TEXT_CHARACTERS)
    if item.label:
        label = f"{item.label}:" if item.label[-1].isalnum() else item.label
        text = f"**{_escape(label, _VALUE_CHARACTERS)}** {text}"
    if item.code:
        text += "\n" + textwrap.indent(_fenced(item.code), "  ")
    return f"- {text}"


def _fenced(lines: Sequence[str]) -> str:
    if not lines:
        return ""
    code = words.printable("\n".join(lines))
    # A fence ends only at as many backticks as began it.
    fence = "```" + max(re.findall("`+", code), key=len, default="")
    return f"{fence}\n{code}\n{fence}"


def _table(table: Table, room: int) -> str:
    """Render a table. If not all rows fit, put the most important first."""
    lines = tables.build(table, _MarkdownTable(table, room))
    if _size("\n".join(lines)) > room - _NOTICE_BYTES:
        table = replace(table, rows=sorted(table.rows, key=lambda row: row.priority))
        lines = tables.build(table, _MarkdownTable(table, room))
    return _first_lines(lines, room)


class _MarkdownTable:
    def __init__(self, table: Table, room: int) -> None:
        self._table, self._room = table, room
        self._shown = tables.shown_positions(table)
        self._starts_group = False

    def header(self) -> list[str]:
        titles = [self._table.columns[position].title for position in self._shown]
        return [_line(titles), "|---" * len(titles) + "|"]

    def divider(self, group: Value) -> list[str]:
        self._starts_group = True
        return []

    def row(self, row: TableRow) -> list[str]:
        if self._room < 0:
            # The row will only be counted, and escaping thousands of them is slow.
            return [""]
        texts = [tables.plain_text(row.values[position]) for position in self._shown]
        if self._table.columns[0].kind == ColumnKind.GROUP and not self._starts_group:
            texts[0] = ""
        self._starts_group = False
        line = _line(texts)
        self._room -= _size(line)
        return [line]


def _line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(_escape(text, _VALUE_CHARACTERS) for text in texts)} |"


def _first_lines(lines: Sequence[str], room: int) -> str:
    """Join as many lines as fit, and say how many are left out."""
    room -= _NOTICE_BYTES
    for number, line in enumerate(lines):
        room -= _size(line) + 1
        if room < 0:
            notice = f"{len(lines) - number} more are in the HTML and JSON reports."
            return "\n".join((*lines[:number], "", notice))
    return "\n".join(lines)


def _size(text: str) -> int:
    return len(text.encode())
