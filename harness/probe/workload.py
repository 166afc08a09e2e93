"""What a suite hands to the probe."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, Callable, NamedTuple

from .outputs import Outputs
from .protocol import Failure as Failure
from .protocol import Skip as Skip


def require(name: str) -> Any:
    """A module that is absent skips the case. One that is there but broken fails it."""
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        raise Skip(f"this cell has no {name.partition('.')[0]}")
    return importlib.import_module(name)


class Stage(NamedTuple):
    name: str
    apply: Callable[[Any], Any]
    # (scale, offset) turn its values into 0-255 levels. With None, they are not kept.
    levels: tuple[float, float] | None = (1.0, 0.0)


class Workload:
    def inspect(self, outputs: Outputs) -> dict[str, Any]:
        """Run once, untimed: check what must hold, keep the outputs, and give the peak memory."""
        raise NotImplementedError

    def warm(self, seed: int, block_seconds: float) -> dict[str, Any]:
        """Get ready for blocks, and say how they are to be taken."""
        raise NotImplementedError

    def match(self, fastest: float) -> None:
        """Learn how long a call takes in the fastest of the cells that take their turns too."""

    def block(self) -> dict[str, Any]:
        """One timed turn."""
        raise NotImplementedError


def layout(value: Any) -> str | None:
    """How a tensor lies in memory."""
    if not hasattr(value, "is_contiguous"):
        return None
    if value.is_contiguous():
        return "contiguous"
    channels_last = value.dim() >= 3 and value.transpose(-3, -2).transpose(-2, -1).is_contiguous()
    return "channels-last" if channels_last else "strided"
