"""The options that say how much is measured, and for how long."""

from dataclasses import dataclass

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
