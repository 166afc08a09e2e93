"""How a decoder takes part in the recipes."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

TRAIN, EVAL = "train", "eval"


class Runs(Enum):
    """The smallest run that has a backend."""

    QUICK = auto()
    DEFAULT = auto()
    # The default run on large images or on the user's own, and otherwise only the full one.
    ON_OTHER_IMAGES = auto()
    FULL = auto()


class Backend(NamedTuple):
    """A way to load an image. Its code for a task is the file recipe_files/TASK/NAME.py."""

    # In case ids. The file's name has `_` for each `-`.
    name: str
    description: str
    runs: Runs = Runs.DEFAULT
    # Whether it has longer code of its own in place of torchvision's transforms.
    is_tuned: bool = False
    # The oldest torchvision that it runs on.
    torchvision: tuple[int, int] = (0, 0)
    tasks: tuple[str, ...] = (TRAIN, EVAL)
