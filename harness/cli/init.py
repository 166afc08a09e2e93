"""`init`."""

import click

from harness.cli import output
from harness.cli.options import Shared, shared_options
from harness.errors import InputError
from harness.shipped import shipped

# What a user's noxfile has in common with this project's own lies between these lines.
_BEGIN, _END = '"""Nox sessions', "# The sessions below are for work on imgmatrix itself."


def noxfile_text(matrix: str) -> str:
    own = shipped("noxfile.py").read_text(encoding="utf-8")
    sessions = own[own.index(_BEGIN) : own.index(_END)].rstrip() + "\n"
    return sessions.replace('"matrix.yaml"', repr(matrix))


@click.command()
@shared_options
def init(shared: Shared) -> None:
    """Write a commented starter matrix, its lock and a noxfile. Nothing is overwritten."""
    if shared.file.exists():
        raise InputError(f"{shared.file} already exists.", "Edit it, or name a new file with -f.")
    files = {
        shared.file: shipped("matrix.yaml").read_text(encoding="utf-8"),
        shared.file.with_suffix(".lock"): shipped("matrix.lock").read_text(encoding="utf-8"),
        shared.file.with_name("noxfile.py"): noxfile_text(shared.file.name),
    }
    kept = [path for path in files if path.exists()]
    shared.file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        if path not in kept:
            path.write_text(text, encoding="utf-8")
        output.say(f"Kept your {path}" if path in kept else f"Wrote {path}")
    output.say("Next: `imgmatrix list` shows the cells, and `imgmatrix run` compares them.")
    if shared.json:
        written = [str(path) for path in files if path not in kept]
        output.print_json({"written": written, "kept": list(map(str, kept))})
