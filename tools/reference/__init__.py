"""Generate the pages of docs/reference/ that describe the code. `nox -s docs` writes them."""

from pathlib import Path

from tools.reference import commands, documents, matrix

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTICE = "<!-- Generated from the code by `nox -s docs`. Do not edit. -->"


def pages() -> dict[str, str]:
    """Return the text of each page, by its file name."""
    paragraphs = {
        "commands.md": commands.page(),
        "matrix.md": matrix.page(),
        "json.md": documents.page(),
    }
    return {name: "\n\n".join([_NOTICE, *own]) + "\n" for name, own in paragraphs.items()}
