"""The lock file: each part of each cell, as files pinned by SHA-256."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.errors import Error, InputError
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.files import File
from harness.packages.locking.parts import Part, parts_of

FORMAT = 1


@dataclass
class Lock:
    parts: dict[str, tuple[File, ...]] = field(default_factory=dict)
    impossible: dict[str, str] = field(default_factory=dict)

    def knows(self, part: Part) -> bool:
        return part.key in self.parts or part.key in self.impossible

    def version(self, part: Part, name: str) -> str | None:
        return next((f.version for f in self.parts.get(part.key, ()) if f.name == name), None)

    def python(self, version: str) -> str | None:
        """The minor version at which the lock holds a floating Python."""
        parts = (part for part in map(Part.of_key, self.parts) if part.python == version)
        found = next(filter(None, (self.version(part, "python") for part in parts)), None)
        return found and ".".join(found.split(".")[:2])

    def why_impossible(self, cell: Cell, requirements: Sequence[str]) -> str | None:
        keys = (part.key for part in parts_of(cell, requirements).values())
        return next(filter(None, map(self.impossible.get, keys)), None)

    def narrow(self, matrix: Matrix) -> Matrix:
        """The matrix without the cells that the indexes cannot supply."""
        reasons = {cell: self.why_impossible(cell, matrix.requirements) for cell in matrix.cells}
        return matrix.without({cell: reason for cell, reason in reasons.items() if reason})

    def only(self, parts: Iterable[Part]) -> "Lock":
        keys = {part.key for part in parts}
        return Lock(
            {key: files for key, files in self.parts.items() if key in keys},
            {key: reason for key, reason in self.impossible.items() if key in keys},
        )

    def text(self) -> str:
        """JSON with one file to a line, so that a diff shows what moved."""
        parts = ",\n".join(
            f"  {json.dumps(key)}: [\n"
            + ",\n".join(f"   {json.dumps(asdict(file))}" for file in files)
            + "\n  ]"
            for key, files in sorted(self.parts.items())
        )
        impossible = json.dumps(self.impossible, indent=2, sort_keys=True)
        head = f'"format": {FORMAT},\n "impossible": {impossible}'
        return f'{{\n {head},\n "parts": {{\n{parts}\n }}\n}}\n'


def read_lock(path: Path) -> Lock:
    """An empty lock if there is no file yet."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(
                f"{path} is from a newer imgmatrix (lock format {stored['format']}).",
                "Upgrade imgmatrix.",
            )
        parts = {key: tuple(map(_file, files)) for key, files in stored["parts"].items()}
        return Lock(parts, dict(stored["impossible"]))
    except FileNotFoundError:
        return Lock()
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged: {error}.",
            "Restore it from version control, or delete it and run `imgmatrix lock`.",
        ) from None


def _file(entry: dict[str, str]) -> File:
    names = ("source", "name", "version", "filename", "sha256")
    source, name, version, filename, sha256 = (entry[key] for key in names)
    # Both become paths in the cache.
    if not re.fullmatch(r"[0-9a-f]{64}", sha256) or not re.fullmatch(r"\w[\w.+!-]*", filename):
        raise ValueError(f"bad file name or hash for {filename!r}")
    return File(source, name, version, filename, sha256, int(entry["size"]))
