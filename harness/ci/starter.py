"""Write the files that a project starts from. Its workflows call the noxfile among them."""

from pathlib import Path

from harness.errors import InputError
from harness.shipped import shipped

# A user's noxfile is the part of this project's own that lies between these lines.
_BEGIN, _END = '"""Nox sessions', "# The sessions below are for work on imgmatrix itself."


def write_starter(matrix: Path) -> dict[Path, bool]:
    """Write each file that does not exist yet. Return all of them, with True for those written."""
    if matrix.exists():
        raise InputError(f"{matrix} already exists.", "Edit it, or name a new file with -f.")
    files = {
        matrix: shipped("matrix.yaml").read_text("utf-8"),
        matrix.with_suffix(".lock"): shipped("matrix.lock").read_text("utf-8"),
        matrix.with_name("noxfile.py"): noxfile_text(matrix),
    }
    is_new = {path: not path.exists() for path in files}
    matrix.parent.mkdir(parents=True, exist_ok=True)
    for path in filter(is_new.get, files):
        path.write_text(files[path], "utf-8")
    return is_new


def noxfile_text(matrix: Path) -> str:
    own = shipped("noxfile.py").read_text("utf-8")
    sessions = own[own.index(_BEGIN) : own.index(_END)].rstrip() + "\n"
    return sessions.replace('"matrix.yaml"', repr(matrix.name))
