"""For each thing that a search can look for: whether two environments differ in it."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.analysis import memory
from harness.analysis.document.build import difference_fields
from harness.analysis.timings import Timing
from harness.analysis.verdicts import FASTER, SAME, SLOWER
from harness.matrix.cases import Case
from harness.packages.cache import digest
from harness.results.run import FAILED, OK, SKIPPED
from harness.search import signatures
from harness.search.options import ERROR, MEMORY, OUTPUT, TIME
from harness.search.trials import Observation, Setup, TrialRunner

Row = dict[str, Any]

# A script that fails at random gets past this many on both sides less than once in 65,000 times.
CONFIRMATIONS = 8
# Each of these costs the whole time limit.
CONFIRMATIONS_OF_A_HANG = 3


class Judge(ABC):
    def __init__(self, trials: TrialRunner, case: Case) -> None:
        self.trials = trials
        self.case = case

    def seen(self, setup: Setup) -> Observation:
        return self.trials.seen(setup, self.case)

    def look(self, setups: Sequence[Setup]) -> None:
        self.trials.look(setups, [self.case])

    def obstacle(self, setup: Setup) -> str | None:
        """Why nothing can be learnt there."""
        seen = self.seen(setup)
        return None if seen.status == OK else seen.reason

    def differ(self, first: Setup, second: Setup, budget: float | None = None) -> bool | None:
        """None if the measurement could not tell."""
        return self._differ(self.seen(first), self.seen(second))

    def changed(self, first: Setup, second: Setup, budget: float) -> bool | None:
        """As `differ`, between neighbours in a sweep over every release."""
        return self.differ(first, second, budget)

    @abstractmethod
    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """0 if the middle is like the start, and 1 if like the end. None if it cannot tell."""

    def doubt(self, first: Setup, second: Setup) -> str | None:
        """Measure both again, and say what did not repeat."""
        pair = (first, second)
        hung = any((self.seen(setup).reason or "").startswith("hung") for setup in pair)
        times = CONFIRMATIONS_OF_A_HANG if hung else CONFIRMATIONS
        repeats = self.trials.repeat(pair, self.case, times)
        for setup, again in zip(pair, repeats, strict=True):
            seen = self.seen(setup)
            if odd := sum(o.status != seen.status or self._differ(seen, o) for o in again):
                return (
                    f"The case is flaky: in {setup.name}, {odd} of {times} more executions "
                    "did not give the result of the first."
                )
        if self.differ(*pair) and not all(
            self._differ(*two) for two in itertools.product(*repeats)
        ):
            return f"The difference between {first.name} and {second.name} did not repeat."
        return None

    def result(self, setup: Setup) -> Row:
        """What was found in one environment."""
        seen = self.seen(setup)
        details = signatures.traceback(seen.details) or None
        return {"status": seen.status, "reason": seen.reason, "details": details}

    def evidence(self, first: Setup, second: Setup) -> Row:
        """How the second differs from the first, beyond their two results."""
        return {}

    @abstractmethod
    def _differ(self, first: Observation, second: Observation) -> bool: ...


class ErrorJudge(Judge):
    def obstacle(self, setup: Setup) -> str | None:
        seen = self.seen(setup)
        return seen.reason if seen.status == SKIPPED else None

    def changed(self, first: Setup, second: Setup, budget: float) -> bool | None:
        return self.seen(first).status != self.seen(second).status

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """A third error is not the fault, but the fault may lie hidden behind it."""
        if self.obstacle(middle):
            return None
        if not self.differ(middle, end):
            return 1
        return 0 if self.seen(middle).status == OK or not self.differ(start, middle) else None

    def _differ(self, first: Observation, second: Observation) -> bool:
        if first.status == second.status == FAILED:
            one, other = (signatures.signature(o.reason or "", o.details) for o in (first, second))
            return one != other
        return first.status != second.status


class OutputJudge(Judge):
    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        if self.obstacle(middle):
            return None
        return 0 if not self.differ(start, middle) else 0.5 if self.differ(middle, end) else 1

    def result(self, setup: Setup) -> Row:
        output = self.seen(setup).output
        hashes = [output.get("text_sha256"), *(a["sha256"] for a in output.get("arrays", ()))]
        found = {"output": output.get("text"), "output_id": digest(hashes)[:8] if output else None}
        return super().result(setup) | found

    def evidence(self, first: Setup, second: Setup) -> Row:
        difference = self.trials.pixels.compare(self.seen(second).output, self.seen(first).output)
        return difference_fields(difference, self.trials.limits.tolerance)

    def _differ(self, first: Observation, second: Observation) -> bool:
        difference = self.trials.pixels.compare(second.output, first.output)
        return difference is None or difference.beyond(self.trials.limits.tolerance)


class MemoryJudge(Judge):
    def obstacle(self, setup: Setup) -> str | None:
        unknown = self.seen(setup).peak_bytes is None
        return super().obstacle(setup) or ("its peak memory could not be read" if unknown else None)

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        if self.obstacle(middle):
            return None
        first, own, last = (self.seen(setup).peak_bytes or 0 for setup in (start, middle, end))
        return (own - first) / (last - first)

    def result(self, setup: Setup) -> Row:
        return super().result(setup) | {"peak_bytes": self.seen(setup).peak_bytes}

    def _differ(self, first: Observation, second: Observation) -> bool:
        return memory.grew(*sorted((first.peak_bytes or 0, second.peak_bytes or 0)))


class TimeJudge(Judge):
    """Times are known only in pairs, so each setup's follows from a chain of ratios."""

    def __init__(self, trials: TrialRunner, case: Case) -> None:
        super().__init__(trials, case)
        self._seconds: dict[str, float] = {}
        self._timings: dict[tuple[str, str], Timing | None] = {}

    def differ(self, first: Setup, second: Setup, budget: float | None = None) -> bool | None:
        timing = self._timings.get((first.name, second.name)) or self._race(first, second, budget)
        return {SLOWER: True, FASTER: True, SAME: False}.get((timing and timing.verdict.word) or "")

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """A rough time will do, so a wide threshold lets the rounds stop early."""
        gap = math.log(self._seconds[end.name] / self._seconds[start.name])
        threshold = max(self.trials.limits.threshold, math.expm1(abs(gap) / 4))
        timing = self._race(start, middle, threshold=threshold)
        return timing.estimate.log_ratio / gap if timing and timing.estimate else None

    def doubt(self, first: Setup, second: Setup) -> str | None:
        """A change must get its verdict again, from new processes. `same` needs no second one."""
        earlier = self._timings.get((first.name, second.name))
        if earlier and earlier.verdict.word == SAME:
            return None
        expected = SLOWER if self._seconds[second.name] > self._seconds[first.name] else FASTER
        timing = self._race(first, second, afresh=True)
        if timing and timing.verdict.word == expected:
            return None
        found = timing.verdict.word if timing else "a failure"
        return f"Timed again, {second.name} against {first.name} gave '{found}'."

    def result(self, setup: Setup) -> Row:
        return super().result(setup) | {"seconds": self._seconds.get(setup.name)}

    def evidence(self, first: Setup, second: Setup) -> Row:
        forward = self._timings.get((first.name, second.name))
        timing = forward or self._timings.get((second.name, first.name))
        if not timing or not timing.estimate:
            return {}
        estimate, word = timing.estimate, timing.verdict.word
        if not forward:
            estimate = replace(estimate, log_ratio=-estimate.log_ratio)
            word = {SLOWER: FASTER, FASTER: SLOWER}.get(word or "", word)
        low, high = estimate.interval
        found = {"ratio": estimate.ratio, "ratio_low": low, "ratio_high": high, "verdict": word}
        return found | {"rounds": timing.rounds, "clock": timing.clock}

    def _race(
        self,
        first: Setup,
        second: Setup,
        budget: float | None = None,
        threshold: float | None = None,
        afresh: bool = False,
    ) -> Timing | None:
        found = self.trials.race((first, second), [self.case], threshold, budget, afresh)
        timing = found.get(self.case.id)
        if threshold is None:
            self._timings[first.name, second.name] = timing
        if timing and timing.estimate:
            known = self._seconds.setdefault(first.name, timing.seconds / timing.estimate.ratio)
            self._seconds[second.name] = known * timing.estimate.ratio
        return timing

    def _differ(self, first: Observation, second: Observation) -> bool:
        return False  # One execution says nothing about time.


JUDGES: dict[str, type[Judge]] = {
    ERROR: ErrorJudge,
    OUTPUT: OutputJudge,
    TIME: TimeJudge,
    MEMORY: MemoryJudge,
}
