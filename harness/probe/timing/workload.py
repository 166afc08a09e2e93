"""The interface between a suite and the probe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..protocol.cases import Inspected
from ..protocol.loaders import BriefTry
from ..protocol.timing import BlockTimes, LineUp, Warmed

if TYPE_CHECKING:
    from ..outputs.stages import Outputs


class Workload:
    def inspect(self, outputs: Outputs) -> Inspected:
        """Run once, untimed: check the result, keep the outputs, and return the peak memory."""
        raise NotImplementedError

    def inspect_later_calls(self, outputs: Outputs) -> Inspected:
        """Add the outputs of a script's further calls, or of the rest of a loader's epoch."""
        raise NotImplementedError

    def growth(self) -> int | None:
        """Return the bytes that each call keeps. Only a script's run() is asked."""
        raise NotImplementedError

    def highest_peak(self, calls: int) -> int | None:
        """Make further calls, and return the highest peak. Only a script's run() is asked."""
        raise NotImplementedError

    def run_pass(self) -> None:
        """Do the work of the timed blocks once, on every input."""
        raise NotImplementedError

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        """Warm up, and tell the host how to time the blocks."""
        raise NotImplementedError

    def line_up(self, how: LineUp) -> None:
        """Take the host's plan for the blocks."""

    def block(self) -> BlockTimes:
        """Run and time one block."""
        raise NotImplementedError

    def try_briefly(self) -> BriefTry:
        """Warm up, time one block and read the memory. Only a loader is asked."""
        raise NotImplementedError


def layout(value: Any) -> str | None:
    """Return the memory layout of a tensor."""
    if not hasattr(value, "is_contiguous"):
        return None
    if value.is_contiguous():
        return "contiguous"
    channels_last = value.dim() >= 3 and value.transpose(-3, -2).transpose(-2, -1).is_contiguous()
    return "channels-last" if channels_last else "strided"
