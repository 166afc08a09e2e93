"""Run a user's own Python on this machine, as it would run from their shell."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.engines.local.run import LocalProcess, Prefix
from harness.engines.process import Process
from harness.engines.target import Launch, user_overrides
from harness.environment.existing import find_program
from harness.errors import InputError


@dataclass(frozen=True)
class Interpreter(Prefix):
    program: str

    @property
    def name(self) -> str:
        return str(self.folder / self.program)

    def start(self, launch: Launch) -> Process:
        # Without the user's TMPDIR, temporary files are removed when the process ends.
        own = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
        environment = launch.environment(own | user_overrides(own, Path.cwd()))
        # pyenv and similar tools choose the interpreter by the working folder.
        return LocalProcess([self.name, *launch.args], environment, Path.cwd())


def find_interpreter(given: str | None) -> Interpreter:
    """Find Python from a path, a name on PATH or the folder of an environment."""
    names = ["python", "python3"] if given is None else [os.path.expanduser(given)]
    path = next(filter(None, map(find_program, names)), None)
    if path is None:
        raise InputError(
            "There is no python on PATH."
            if given is None
            else f"'{given}' is neither a program nor the folder of an environment.",
            "Name the interpreter that you train with, as in --python .venv/bin/python.",
        )
    return Interpreter(path.parent, path.name)
