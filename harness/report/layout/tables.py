"""Build a table. A format supplies only its header, its dividers and its rows."""

from typing import Protocol, TypeVar

from harness.report.layout.blocks import BarPlot, ColumnKind, Table, TableRow, Value

BAR_WIDTH = 24

LineT = TypeVar("LineT")


class TableFormat(Protocol[LineT]):
    def header(self) -> list[LineT]: ...

    def divider(self, group: Value) -> list[LineT]:
        """Begin a group of rows."""

    def row(self, row: TableRow) -> list[LineT]: ...


def build(table: Table, form: TableFormat[LineT]) -> list[LineT]:
    if not table.rows:
        return []
    lines = form.header()
    groups = positions(table, ColumnKind.GROUP)
    previous = None
    for row in table.rows:
        if groups and row.values[groups[0]] != previous:
            previous = row.values[groups[0]]
            lines += form.divider(previous)
        lines += form.row(row)
    return lines


def positions(table: Table, *kinds: ColumnKind) -> list[int]:
    return [position for position, column in enumerate(table.columns) if column.kind in kinds]


def shown_positions(table: Table) -> list[int]:
    """List the columns to show: all but the columns of notes that are empty."""
    return [
        position
        for position, column in enumerate(table.columns)
        if column.kind != ColumnKind.NOTE or any(row.values[position].text for row in table.rows)
    ]


def has_header(table: Table) -> bool:
    return any(column.title for column in table.columns)


def plain_text(value: Value) -> str:
    """Spell a value for the formats that cannot draw."""
    if isinstance(value.plot, BarPlot) and not value.text:
        return "#" * round(BAR_WIDTH * sum(share for _, share in value.plot.parts))
    return f"{value.text} ({value.badge})" if value.badge else value.text
