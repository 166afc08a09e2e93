"""In one cell it is slower, keeps memory, and has other pixels from its third call on."""

import itertools
import os

from PIL import Image

CHANGED, CALLS, KEPT = bool(os.environ.get("CHANGED")), itertools.count(1), []


def run():
    sum(range(60_000 if CHANGED else 20_000))
    if CHANGED:
        KEPT.append(b"x" * len(range(65_536)))
    return Image.new("L", (8, 8), 140 if CHANGED and next(CALLS) >= 3 else 100)
