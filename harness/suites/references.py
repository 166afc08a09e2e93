"""Parse `FILE:NAME`, which names a loader or a model in the user's own code."""

from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError, suggest


@dataclass(frozen=True)
class Reference:
    path: Path
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"


def parse_reference(text: str, folder: Path = Path()) -> Reference:
    """Parse `FILE:NAME`, where FILE is relative to the folder and must exist."""
    file, _, name = (part.strip() for part in text.rpartition(":"))
    if not file or not name.isidentifier():
        raise InputError(
            f"'{text}' does not name something in a file.", "Write FILE:NAME, as in data.py:build."
        )
    return Reference(find_file(file, folder, "file"), name)


def find_file(text: str, folder: Path, what: str) -> Path:
    """Return the absolute path of a Python file, or raise an error that names the nearest."""
    path = folder / Path(text).expanduser()
    if not path.is_file():
        others = sorted(other.name for other in path.parent.glob("*.py"))
        advice = suggest(path.name, others) if others else f"Paths start at {folder.absolute()}."
        raise InputError(f"there is no {what} at {path}.", advice)
    return path.absolute()
