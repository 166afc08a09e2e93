"""The parts that a cell is made of. Each is locked once, however many cells share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.matrix.axes import BUNDLED
from harness.matrix.cells import Cell


@dataclass(frozen=True)
class Part:
    kind: str
    python: str = ""
    torch: str = ""
    requirements: tuple[str, ...] = ()
    torchvision: str = ""

    @classmethod
    def of_key(cls, key: str) -> "Part":
        """Its requirements come back as one text."""
        found = re.fullmatch(
            r"(\S*)(?: python=(\S+))?(?: torch=(\S+))?(?: torchvision=(\S+))?(.*)", key, re.DOTALL
        )
        assert found, "every group may be empty"
        kind, python, torch, torchvision, rest = found.groups("")
        return cls(kind, python, torch, (rest[1:],) if rest else (), torchvision)

    @property
    def stack(self) -> "Part":
        """The stack that a part of extra packages is laid over."""
        return Part("stack", self.python, self.torch, torchvision=self.torchvision)

    @property
    def key(self) -> str:
        """The part's name in a lock."""
        words = [self.kind]
        words += [f"python={self.python}"] if self.python else []
        words += [f"torch={self.torch}"] if self.torch else []
        words += [f"torchvision={self.torchvision}"] if self.torchvision else []
        return " ".join((*words, *self.requirements))


BASE = Part("base")
CORPUS = Part("corpus")


def parts_of(cell: Cell, requirements: Sequence[str]) -> dict[str, Part]:
    """The cell's parts, by their role in its recipe. A user's image has none."""
    if cell.image:
        return {}
    stack = Part("stack", cell.python, cell.torch, torchvision=cell.torchvision)
    parts = {"base": BASE, "stack": stack}
    if cell.jpeg == BUNDLED:
        parts["pillow"] = Part("wheel", cell.python, requirements=(cell.pillow,))
    else:
        parts["pillow"] = Part("sdist", cell.python, requirements=(cell.pillow,))
        parts["jpeg"] = Part("jpeg", requirements=(cell.jpeg,))
        parts["jpeg_headers"] = Part("jpeg", requirements=(cell.jpeg_headers,))
        parts["toolchain"] = Part("toolchain", cell.python)
    if requirements:
        parts["packages"] = replace(
            stack, kind="packages", requirements=tuple(sorted(requirements))
        )
    return parts
