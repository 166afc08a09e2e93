"""Make an Environment from each kind of file that a project has."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.environment.model import Environment


def read_requirements(
    path: Path, name: str = "", instead: Mapping[Path, bytes] | None = None, start: Path = Path()
) -> Environment:
    """Read a requirements file, and those that it names. This needs no network.

    `instead` has the content of files that are not written yet, by their resolved path. `start`
    is the folder in which pip would run.
    """
    from harness.environment.files.requirements_file import Reader  # Slow to import.

    reader = Reader(path, instead or {}, start)
    notes = reader.left_out
    if not notes and not reader.lines:
        notes = (f"{path} names no package.",)
    environment = Environment(
        name or path.name,
        tuple(reader.lines),
        notes,
        reader.indexes,
        addresses=tuple(reader.addresses),
        refused=reader.refused,
        sources=tuple(reader.sources),
    )
    return environment.with_projects(reader.projects)


def read_requirements_text(text: str, name: str) -> Environment:
    """Read requirements that are in no file yet, as if a file of this name had them."""
    import tempfile  # Slow to import.

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text, "utf-8")
        environment = read_requirements(Path(folder, name))
    notes = tuple(note.replace(folder + os.sep, "") for note in environment.left_out)
    return replace(environment, left_out=notes)
