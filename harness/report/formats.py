"""Choose the format of a report by name or by file suffix, and render it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.analysis.document.types import Document
    from harness.analysis.run import RunAnalysis
    from harness.report.layout.blocks import Block

TERMINAL, JSON, HTML, MARKDOWN = "terminal", "json", "html", "markdown"
FOR_PEOPLE = (TERMINAL, MARKDOWN, HTML)
SUFFIXES = {
    TERMINAL: (".txt",),
    HTML: (".html", ".htm"),
    MARKDOWN: (".md", ".markdown"),
    JSON: (".json",),
    "csv": (".csv",),
    "junit": (".xml",),
}


def from_suffix(path: Path) -> str:
    for name, suffixes in SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return name
    known = ", ".join(suffixes[0] for suffixes in SUFFIXES.values())
    raise InputError(
        f"The report's format cannot be guessed from the name {path}.",
        f"Add --format, or end the name with one of {known}.",
    )


def render(
    name: str, analysis: "RunAnalysis", document: "Document", answer: Sequence["Block"] = ()
) -> str:
    """Render the whole report of a run. The formats for people open with `answer`."""
    from harness.analysis.document.build import published
    from harness.report import junit, page, spreadsheet
    from harness.report.run import text

    if name == TERMINAL:
        return render_blocks(name, [*answer, *text.for_terminal(document, is_whole=True)])
    if name == MARKDOWN:
        return render_blocks(name, [*answer, *text.for_markdown(document)])
    if name == HTML:
        return page.render(analysis, document, answer)
    if name == JSON:
        return json.dumps(published(document), indent=1, allow_nan=False) + "\n"
    return spreadsheet.render(document) if name == "csv" else junit.render(document)


def render_blocks(name: str, blocks: Sequence["Block"]) -> str:
    """Render blocks in one of the formats FOR_PEOPLE."""
    from harness.report import page
    from harness.report.layout import markdown, terminal

    if name == HTML:
        return page.fill("harness.report", "answer.html", blocks=blocks)
    return markdown.render(blocks) if name == MARKDOWN else terminal.render(blocks)
