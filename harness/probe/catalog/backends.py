"""How a decoder takes part in the recipes. recipes.py writes the text of each backend from this."""

from __future__ import annotations

from enum import Enum, auto
from typing import Literal, NamedTuple


class DecoderCode(NamedTuple):
    """The lines with which a recipe decodes the file at `path`."""

    # An expression for the image, and what that is: a CHW tensor in RGB, or an HWC array.
    image: str
    gives: Literal["tensor", "RGB array", "BGR array"]
    # The modules for the recipe's first `import`, and more lines for its top.
    modules: tuple[str, ...] = ()
    imports: str = ""
    # Lines that come before the expression.
    setup: str = ""
    # For decoding at the reduced scale 1/k: lines that set `H` and `W` to the full size.
    header: str = ""


class Resizer(Enum):
    """What crops and resizes the decoded image."""

    # torchvision's transforms, which also normalize. V1 is only for PIL's images.
    V1 = auto()
    V2 = auto()
    # The tuned recipes, which normalize with NumPy.
    TORCH = auto()
    OPENCV = auto()
    PIL = auto()


class Runs(Enum):
    """The smallest run that has a backend."""

    QUICK = auto()
    DEFAULT = auto()
    # The default run on large images or on the user's own, and otherwise only the full one.
    ON_OTHER_IMAGES = auto()
    FULL = auto()


class Backend(NamedTuple):
    name: str  # In case ids.
    resizer: Resizer = Resizer.V2
    runs: Runs = Runs.DEFAULT
    # Whether it decodes at a reduced scale. Only a tuned recipe can.
    reduced: bool = False
    # Whether `tune` tries it in place of the user's code.
    is_rival: bool = False
    # `tune` takes it for the user's own code if that decodes with this module.
    stands_for: str = ""
