"""The record of a training command."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness.probe.protocol.loaders import CommandSpec
from harness.redaction import redact_arguments


@dataclass(frozen=True)
class TrainingCommand:
    # As the user typed it. These words may hold secrets: show `str(command)`.
    words: tuple[str, ...] = field(repr=False)
    # Its own Python, with links not resolved. In another cell, that cell's Python runs instead.
    python: Path
    # What Python gets: first the part that starts a launcher, if any, and then the script's part.
    launcher: tuple[str, ...] = field(repr=False)
    arguments: tuple[str, ...] = field(repr=False)
    # What `env` changes. None removes a variable.
    variables: tuple[tuple[str, str | None], ...] = field(repr=False)
    # The working folder.
    folder: Path
    # The script. For a module that is not in the folder, this is `python`.
    path: Path
    # The last part of its family of cases.
    name: str
    # The loader to take, as a number or FILE:LINE. With None, it is the one that trains.
    choice: str | None = None
    # How many real steps to run and time first.
    steps: int = 0
    # Start this many ranks: through the launcher's option for that, or else under torchrun.
    ranks: int | None = None
    ranks_option: str | None = None

    def __str__(self) -> str:
        return shlex.join(redact_arguments(self.words))

    @property
    def spec(self) -> CommandSpec:
        launcher = list(self.launcher)
        if self.ranks and self.ranks_option:
            launcher.append(f"{self.ranks_option}={self.ranks}")  # The last one counts.
        return {
            "launcher": launcher,
            "arguments": list(self.arguments),
            "variables": dict(self.variables),
            "folder": str(self.folder),
            "choice": self.choice,
            "steps": self.steps,
            "ranks": self.ranks or 1,
        }
