"""Choose the format of a report by name or by file suffix, and render it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.analysis.document.types import Document
    from harness.analysis.run import RunAnalysis

TERMINAL, JSON, HTML = "terminal", "json", "html"
SUFFIXES = {
    TERMINAL: (".txt",),
    HTML: (".html", ".htm"),
    "markdown": (".md", ".markdown"),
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


def render(name: str, analysis: "RunAnalysis", document: "Document") -> str:
    from harness.analysis.document.build import published
    from harness.report import junit, markdown, page, spreadsheet, terminal

    if name == HTML:
        return page.render(analysis, document)
    if name == JSON:
        return json.dumps(published(document), indent=1, allow_nan=False) + "\n"
    if name == TERMINAL:
        return "".join(f"{line.plain}\n" for line in terminal.render(document, whole=True))
    plain = {"markdown": markdown.render, "csv": spreadsheet.render, "junit": junit.render}
    return plain[name](document)
