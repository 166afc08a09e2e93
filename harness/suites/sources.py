"""Where a loader comes from: a function in a file, or a training command."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.suites.references import Reference, parse_reference
from harness.suites.training.command import TrainingCommand
from harness.suites.training.parsing import parse_command

# Both have `path`, the user's file, and `name`. Their `str` may be shown and stored.
LoaderSource = Reference | TrainingCommand


def parse_source(words: Sequence[str], choice: str | None = None, steps: int = 0) -> LoaderSource:
    """Parse FILE:NAME or the words of a command. The options are `--loader` and `--steps`."""
    if not words:
        raise InputError(
            "No loader is named.",
            "Give your training command, as in `-- python train.py`, or a function as FILE:NAME.",
        )
    is_reference = ":" in words[0] and "=" not in words[0]
    if is_reference and len(words) > 1:
        raise InputError(f"There is more after {words[0]}.", "Give either FILE:NAME or a command.")
    is_plain_file = words[0].endswith(".py") and "/" not in words[0] and " " not in words[0]
    if len(words) == 1 and (":" in words[0] or is_plain_file):
        if choice or steps:
            raise InputError(
                f"{'--loader' if choice else '--steps'} needs a training command.",
                "Leave it out, or give the command, as in `-- python train.py`.",
            )
        return parse_reference(words[0])
    if choice and not re.fullmatch(r"(.+:)?[1-9]\d*", choice):
        raise InputError(
            f"--loader {choice} names no loader.",
            "Give the line that makes it, as in train.py:40, or its number, as in 2.",
        )
    return replace(parse_command(words, Path.cwd()), choice=choice, steps=steps)
