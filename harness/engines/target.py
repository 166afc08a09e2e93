"""Something that starts Python: a built cell, a toolchain, a user's image or an interpreter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from harness.engines.process import Process, describe_exit
from harness.errors import BuildError
from harness.matrix.cells import Variables

T = TypeVar("T", bound="Target")

_OLDEST = (3, 8)
_PRINT_VERSION = "import sys; print('imgmatrix python %d.%d' % sys.version_info[:2])"
_MOST_LINES = 1000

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
    # Where a container sees it, if links lead there. Otherwise its name gives the place.
    at: Path | None = None
    # Whether it holds only named pipes. A read-only mount lets them be written, but not Landlock.
    has_pipes: bool = False


@dataclass(frozen=True)
class Launch:
    args: Sequence[str]
    mounts: Sequence[Mount] = ()
    variables: Variables = field(default_factory=dict)
    memory_bytes: int | None = None
    # Whether the local engine takes the network away, where it can. A container never has one.
    offline: bool = False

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


def first_python(
    targets: Sequence[T], timeout: float, fallback_flags: Sequence[str] = ()
) -> tuple[T, str | None]:
    """Return the first target whose Python can run the probe, or raise the first one's error.

    If it starts only with `fallback_flags`, also return how it fails without them.
    """
    reasons = []
    for target in targets:
        try:
            problem = _start_problem(target, (), timeout)
            if not problem or (
                fallback_flags and not _start_problem(target, fallback_flags, timeout)
            ):
                return target, problem
            reasons.append(f"it {problem}")
        except BuildError as error:
            reasons.append(error.cause)
    raise BuildError(reasons[0])


def _start_problem(target: Target, flags: Sequence[str], timeout: float) -> str | None:
    """Return None if Python prints its version, or else what it did. Raise if it is too old."""
    with target.start(Launch([*flags, "-c", _PRINT_VERSION])) as process:
        try:
            for _ in range(_MOST_LINES):
                line = process.read_line(timeout)
                if line is None:
                    ending = describe_exit(process.wait(10))
                    return "\n".join([ending, *process.error_tail.splitlines()[-4:]])
                if found := re.search(rb"imgmatrix python (\d+)\.(\d+)", line):
                    if (int(found[1]), int(found[2])) < _OLDEST:
                        raise BuildError(f"it is Python {int(found[1])}.{int(found[2])}")
                    return None
        except TimeoutError:
            return f"gave no answer in {timeout:g} s"
    return "printed something else"
