"""The options that say how much is measured, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.probe.protocol.audit import Replay
from harness.results.plan import Effort


@dataclass(frozen=True)
class MeasureOptions:
    # One round, unless there is a budget. It gives ratios, but no verdicts.
    quick: bool = False
    # Seconds for all rounds. The default grows with the amount of work.
    budget: float | None = None
    # Seconds for one call of a case.
    timeout: float = 60
    # Without timing, each case runs only for its status, its outputs and its peak memory.
    timed: bool = True
    # Time a case even where another cell runs identical code.
    measure_all: bool = False
    # Record the packages that a case runs, even if it is not timed.
    traced: bool = False

    @property
    def stored(self) -> Effort:
        return {
            "quick": self.quick,
            "budget": self.budget,
            "timeout": self.timeout,
            "measure_all": self.measure_all,
        }


@dataclass(frozen=True)
class AuditOptions:
    """How a loader is audited. Its case has the number of workers."""

    ranks: int = 1
    # The time for reading samples. None reads them all.
    seconds: float | None = 30
    # Errors that were seen before. They are tried first.
    replays: Sequence[Replay] = ()


# The audit of a gate or a search has more time, since a rare error must not slip through.
GATE_AUDIT = AuditOptions(seconds=60)
