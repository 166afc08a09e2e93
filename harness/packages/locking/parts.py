"""Split a cell into parts. Each part is locked once, however many cells share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from harness.matrix.axes import BUNDLED
from harness.matrix.cells import Cell

_KEY = r"(?s)(\w+)(?: python=(\S+))?(?: torch=(\S+))?(?: torchvision=(\S+))?(?: (.+))?"
# Spaces separate the requirements of a key, but a marker has spaces too.
_OPERAND = r"""(?:"[^"]*"|'[^']*'|\w+)"""
_COMPARISON = rf"\(*{_OPERAND} (?:not in|\S+) {_OPERAND}\)*"
_REQUIREMENT = rf"\S+; {_COMPARISON}(?: (?:and|or) {_COMPARISON})*|\S+"


class Kind(StrEnum):
    BASE = "base"
    CORPUS = "corpus"
    STACK = "stack"
    TOOLCHAIN = "toolchain"
    JPEG = "jpeg"
    WHEEL = "wheel"
    SDIST = "sdist"
    PACKAGES = "packages"


@dataclass(frozen=True)
class Part:
    """What a lock holds files for. `str(part)` is its key in the lock file."""

    kind: Kind
    python: str = ""
    torch: str = ""
    requirements: tuple[str, ...] = ()
    torchvision: str = ""

    @classmethod
    def parse(cls, key: str) -> "Part":
        if not (found := re.fullmatch(_KEY, key)):
            raise ValueError(f"{key!r} is not the key of a part")
        kind, python, torch, torchvision, rest = found.groups("")
        requirements = re.findall(_REQUIREMENT if kind == Kind.PACKAGES else "(?s).+", rest)
        return cls(Kind(kind), python, torch, tuple(requirements), torchvision)

    def __str__(self) -> str:
        versions = {"python": self.python, "torch": self.torch, "torchvision": self.torchvision}
        named = (f"{name}={version}" for name, version in versions.items() if version)
        return " ".join((self.kind, *named, *self.requirements))

    @property
    def stack(self) -> "Part":
        """Return the stack that a part of extra packages is installed on."""
        return replace(self, kind=Kind.STACK, requirements=())


BASE = Part(Kind.BASE)
CORPUS = Part(Kind.CORPUS)


def parts_of(cell: Cell, requirements: Sequence[str]) -> dict[str, Part]:
    """Return the cell's parts, by their role in its recipe. A user's image has none."""
    if cell.image:
        return {}
    stack = Part(Kind.STACK, cell.python, cell.torch, torchvision=cell.torchvision)
    parts = {"base": BASE, "stack": stack}
    if cell.jpeg == BUNDLED:
        parts["pillow"] = Part(Kind.WHEEL, cell.python, requirements=(cell.pillow,))
    else:
        parts["pillow"] = Part(Kind.SDIST, cell.python, requirements=(cell.pillow,))
        parts["jpeg"] = Part(Kind.JPEG, requirements=(cell.jpeg,))
        parts["jpeg_headers"] = Part(Kind.JPEG, requirements=(cell.jpeg_headers,))
        parts["toolchain"] = Part(Kind.TOOLCHAIN, cell.python)
    if requirements := [*requirements, *cell.requirements.values()]:
        parts["packages"] = replace(
            stack, kind=Kind.PACKAGES, requirements=tuple(sorted(requirements))
        )
    return parts
