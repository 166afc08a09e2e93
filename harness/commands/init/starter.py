"""Write the files that a project starts from. Its workflows call the noxfile among them."""

import json
from collections.abc import Mapping
from pathlib import Path

from harness.errors import InputError
from harness.matrix.schema import json_schema
from harness.packages.cache import write_together
from harness.shipped import shipped

_SCHEMA = "matrix.schema.json"
_SCHEMA_LINE = f"# yaml-language-server: $schema=./{_SCHEMA}\n"
# A user's noxfile is the part of this project's own that lies between these lines.
_BEGIN, _END = '"""Nox sessions', "# The sessions below are for work on imgmatrix itself."


def refuse_existing(matrix: Path) -> None:
    if matrix.exists():
        raise InputError(f"{matrix} already exists.", "Edit it, or name a new file with -f.")


def write_starter(
    matrix: Path, text: str = "", more: Mapping[Path, str] | None = None
) -> dict[Path, bool]:
    """Write each file that does not exist yet. Return all of them, with True for those written."""
    refuse_existing(matrix)
    text = text or shipped("matrix.yaml").read_text("utf-8")
    files = {
        **(more or {}),
        matrix: _SCHEMA_LINE + text.removeprefix(_SCHEMA_LINE),
        matrix.with_suffix(".lock"): shipped("matrix.lock").read_text("utf-8"),
        matrix.with_name("noxfile.py"): noxfile_text(matrix),
        matrix.with_name(_SCHEMA): json.dumps(json_schema(), indent=1) + "\n",
    }
    is_new = {path: not path.exists() for path in files}
    write_together({path: files[path].encode() for path in files if is_new[path]})
    return is_new


def noxfile_text(matrix: Path) -> str:
    own = shipped("noxfile.py").read_text("utf-8")
    sessions = own[own.index(_BEGIN) : own.index(_END)].rstrip() + "\n"
    return sessions.replace('"matrix.yaml"', repr(matrix.name))
