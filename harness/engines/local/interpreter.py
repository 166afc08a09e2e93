"""A Python of the user's on this machine, as a target. It runs as it would from their shell."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.engines.local.process import LocalProcess, Prefix
from harness.engines.process import Process
from harness.engines.target import Launch
from harness.errors import InputError

_PYTHONS = ("bin/python", "bin/python3")


@dataclass(frozen=True)
class Interpreter(Prefix):
    program: str

    @property
    def name(self) -> str:
        return str(self.folder / self.program)

    def start(self, launch: Launch) -> Process:
        # Without TMPDIR, what an import leaves among the temporary files goes with the process.
        own = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
        merged = {**own, **undisturbed(own, Path.cwd()), **launch.variables}
        environment = {name: value for name, value in merged.items() if value is not None}
        # pyenv and its like choose the interpreter by the working folder.
        return LocalProcess([self.name, *launch.args], environment, Path.cwd())


def find_interpreter(given: str | None) -> Interpreter:
    """A program, a name on PATH or the folder of an environment.

    Links stay as they are: a virtual environment is known by where its link lies.
    """
    if given is None:
        names = ["python", "python3"]
    else:
        names = [os.path.expanduser(given)]
        names += [os.path.join(names[0], program) for program in _PYTHONS if given]
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        raise InputError(
            "There is no python on PATH."
            if given is None
            else f"'{given}' is neither a program nor the folder of an environment.",
            "Name the interpreter that you train with, as in --python .venv/bin/python.",
        )
    path = Path(found).absolute()
    return Interpreter(path.parent, path.name)


def undisturbed(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The variables to set so that the probe writes no bytecode, and finds in its own working
    folder what the user's relative paths find in theirs."""
    changed = {"PYTHONDONTWRITEBYTECODE": "1"}

    def anchored(entry: str) -> str:
        # The dynamic linker expands $ORIGIN and $LIB itself.
        return entry if entry.startswith("$") else str(folder / entry)

    for name in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        if variables.get(name):
            changed[name] = ":".join(map(anchored, variables[name].split(":")))
    if variables.get("LD_PRELOAD"):
        entries = re.split(r"[:\s]+", variables["LD_PRELOAD"].strip())
        changed["LD_PRELOAD"] = ":".join(anchored(e) if "/" in e else e for e in entries)
    return changed
