"""The few pieces of Markdown that the pages use."""

import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row(header), "|---" * len(header) + "|", *map(_row, rows)]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def code_list(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def link(heading: str) -> str:
    """Link to a heading of the same page."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def escaped(help_text: str) -> str:
    """Keep the stars of a help text, as in a glob, from turning into emphasis."""
    return help_text.replace("*", r"\*")
