"""Something that starts Python: a built cell, a toolchain, a user's image or an interpreter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harness.engines.process import Process

Variables = Mapping[str, str | None]

# A cell has no locales and no name for the caller's uid, and must ignore the user's own packages.
CELL_VARIABLES = {
    "USER": "imgmatrix",
    "PYTHONUTF8": "1",
    "PYTHONNOUSERSITE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
}


@dataclass(frozen=True)
class Mount:
    name: str
    path: Path
    writable: bool = False


@dataclass(frozen=True)
class Launch:
    args: Sequence[str]
    mounts: Sequence[Mount] = ()
    variables: Variables = field(default_factory=dict)
    memory_bytes: int | None = None

    def environment(self, defaults: Mapping[str, str]) -> dict[str, str]:
        """Lay the launch's variables over `defaults`. The value None unsets a variable."""
        merged = {**defaults, **self.variables}
        return {name: value for name, value in merged.items() if value is not None}


class Target(Protocol):
    @property
    def id(self) -> str:
        """Return a name that changes whenever the content does."""

    @property
    def name(self) -> str:
        """Return the image's tag or the interpreter's path, for messages."""

    def inside(self, mount: Mount) -> str:
        """Return the path at which the program sees a mount."""

    def start(self, launch: Launch) -> Process:
        """Start Python with the launch's arguments."""

    def shell(self, launch: Launch) -> int:
        """Run the launch's arguments on the user's terminal, and return the exit status."""


def user_overrides(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the variables to change when the probe runs in a user's own environment.

    It must write no bytecode there. It has another working folder, so search paths become absolute.
    """
    changed = {"PYTHONDONTWRITEBYTECODE": "1"}

    def absolute(entry: str) -> str:
        # The dynamic linker expands $ORIGIN and $LIB itself.
        return entry if entry.startswith("$") else str(folder / entry)

    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        if variables.get(name):
            changed[name] = ":".join(map(absolute, variables[name].split(":")))
    if variables.get("LD_PRELOAD"):
        entries = re.split(r"[:\s]+", variables["LD_PRELOAD"].strip())
        changed["LD_PRELOAD"] = ":".join(absolute(e) if "/" in e else e for e in entries)
    return changed
