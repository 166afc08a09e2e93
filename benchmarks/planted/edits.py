"""Define an edit: one script that behaves in two ways, before and after."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Literal

VARIABLE = "EDITED"

# Every script begins with this. `photo()` has the smooth areas and the grain of a photograph.
PRELUDE = f"""\
import io, json, os, random, time
import numpy as np
from PIL import Image

AFTER = os.environ["{VARIABLE}"] == "yes"


def photo(width=96, height=64):
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / 9 + shift) * np.cos(y / 7 - shift) for shift in range(3)]
    grain = np.random.RandomState(1).randint(-9, 10, (height, width, 3))
    return Image.fromarray((128 + 110 * np.dstack(waves) + grain).astype("uint8"))


def work(times=1):
    for _ in range(times):
        small = PHOTO.resize((160, 120), Image.BICUBIC)
    return small


PHOTO = photo()
PIXELS = np.array(PHOTO)
"""

Kind = Literal["slower", "output", "memory", "error"]


@dataclass(frozen=True)
class Edit:
    """Hold a script, and the kind of regression that its edit is. A harmless edit has none."""

    name: str
    kind: Kind | None
    body: str
    # Whether the matrix declares its output an image.
    is_image: bool = False
    # Whether it defines a function of its own name that returns a loader, and no run().
    is_loader: bool = False

    @property
    def path(self) -> str:
        return f"{self.name}/{self.name}.py"

    @property
    def case(self) -> str:
        return f"loader/{self.name}/as-written" if self.is_loader else f"script/{self.name}"

    @property
    def source(self) -> str:
        """Return the whole script."""
        return PRELUDE + textwrap.dedent(self.body)
