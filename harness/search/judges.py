"""Decide whether two setups differ. There is one judge for each kind of search."""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import replace

from harness.analysis.document import phrases
from harness.analysis.document.build import loaded
from harness.analysis.document.types import DifferenceFields, OutputState
from harness.analysis.gate.changes import Changes, Side, find_changes, growth_change
from harness.analysis.outputs.compare import compare_outputs, difference_fields
from harness.analysis.timing.timings import Timing
from harness.packages.cache import digest
from harness.probe.protocol.failures import FailureKind
from harness.results.kinds import ChangeKind, Status, Verdict
from harness.search import contents, signatures
from harness.search.results import Change, ChangeSize, Measured, SearchKind, Tried
from harness.search.trials import Setup, Trial, TrialRunner
from harness.suites import Case

# A script that fails at random passes this many on both sides less than once in 65,000 times.
CONFIRMATIONS = 8
# Each of these takes the whole timeout.
CONFIRMATIONS_OF_A_HANG = 3
# With --all, the first timing of two neighbours may take this long.
NEIGHBOUR_SECONDS = 10
_OPPOSITE = {Verdict.SLOWER: Verdict.FASTER, Verdict.FASTER: Verdict.SLOWER}


class Judge(ABC):
    kind: SearchKind

    def __init__(self, trials: TrialRunner, case: Case) -> None:
        self.trials = trials
        self.case = case

    def trial(self, setup: Setup) -> Trial:
        return self.judged(self.trials.first(setup, self.case))

    def judged(self, trial: Trial) -> Trial:
        """Return a trial as this judge sees it."""
        return trial

    def fails(self, setup: Setup) -> bool:
        return self.trial(setup).status == Status.FAILED

    def why_untestable(self, setup: Setup) -> str | None:
        return self.trial(setup).reason

    def differ(self, first: Setup, second: Setup) -> bool | None:
        """Return whether the two differ, or None if the measurement cannot tell."""
        return self._differ(self.trial(first), self.trial(second))

    def is_worse(self, first: Setup, second: Setup) -> bool | None:
        """Return whether the second is a regression from the first, or None if that is unknown."""
        if self.fails(first) or self.why_untestable(first) or self.why_untestable(second):
            return None
        return self.differ(first, second) and self._is_loss(first, second)

    def why_undecided(self, first: Setup, second: Setup) -> str:
        """Say why `differ` returned None, and what to do about it."""
        return f"The times of {first.name} and {second.name} got no verdict. Raise --budget."

    def has_nothing(self, first: Setup, second: Setup) -> bool:
        """Return whether the case has nothing of this kind, as a run() with no result."""
        return False

    def neighbours_differ(self, first: Setup, second: Setup) -> bool | None:
        """Do as `differ` does, for a search with --all."""
        return self.differ(first, second)

    @abstractmethod
    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """Return 0 if the middle is like the start, 1 if like the end, and None if unknown."""

    def why_unconfirmed(self, first: Setup, second: Setup) -> str | None:
        """Measure both again, and say what did not repeat."""
        pair = (first, second)
        hung = any(self.trial(setup).failure == FailureKind.HUNG for setup in pair)
        times = CONFIRMATIONS_OF_A_HANG if hung else CONFIRMATIONS
        repeats = [
            list(map(self.judged, own)) for own in self.trials.repeat(pair, self.case, times)
        ]
        for setup, again in zip(pair, repeats, strict=True):
            trial = self.trial(setup)
            if odd := sum(t.status != trial.status or self._differ(trial, t) for t in again):
                return (
                    f"The case is flaky: in {setup.name}, {odd} of {times} more executions "
                    "did not give the result of the first."
                )
        across = itertools.starmap(self._differ, itertools.product(*repeats))
        if self.differ(*pair) and not all(across):
            return f"The difference between {first.name} and {second.name} did not repeat."
        return None

    def notes(self, first: Setup, second: Setup) -> list[str]:
        """Describe the comparison of the two ends, if it has a figure."""
        return []

    def tried(self, setup: Setup) -> Tried:
        trial, proof = self.trial(setup), self.trials.proofs.get(setup.name)
        return {
            "status": trial.status,
            "reason": trial.reason,
            "details": signatures.traceback(trial.details) or None,
            **self._measured(setup),
            "loaded": loaded(proof) if proof else None,
        }

    def change(self, before: Setup, after: Setup, package: str = "") -> Change:
        size, moved = self._size(before, after), contents.moved(self.trials, before, after, package)
        return {"before": before.name, "after": after.name, **size, "moved": moved}

    def _differ(self, first: Trial, second: Trial) -> bool:
        return bool(_changes(first, second).status)

    def _is_loss(self, first: Setup, second: Setup) -> bool:
        """Tell which way a difference goes."""
        return True

    def _measured(self, setup: Setup) -> Measured:
        return {}

    def _size(self, first: Setup, second: Setup) -> ChangeSize:
        return {}


class ErrorJudge(Judge):
    kind = SearchKind.ERROR

    def why_untestable(self, setup: Setup) -> str | None:
        return None if self.fails(setup) else self.trial(setup).reason

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """Skip a setup with a third error, because that error may hide the one that is sought."""
        if self.why_untestable(middle):
            return None
        if not self.differ(middle, end):
            return 1
        return None if self.fails(middle) and self.differ(start, middle) else 0

    def _differ(self, first: Trial, second: Trial) -> bool:
        if first.status == second.status == Status.FAILED:
            one, other = (signatures.signature(t.reason or "", t.details) for t in (first, second))
            return one != other
        return super()._differ(first, second)


class OutputJudge(Judge):
    kind = SearchKind.OUTPUT

    def differ(self, first: Setup, second: Setup) -> bool | None:
        trials = self.trial(first), self.trial(second)
        return self._differ(*trials) or self._compare(*trials)["output_changed"]

    def why_undecided(self, first: Setup, second: Setup) -> str:
        note = self._compare(self.trial(first), self.trial(second))["output_note"]
        return (
            f"The outputs of {first.name} and {second.name} were not compared: {note}. Let run() "
            "return images, arrays or plain values that are the same in each process."
        )

    def has_nothing(self, first: Setup, second: Setup) -> bool:
        found = self._compare(self.trial(first), self.trial(second))
        return found["output_state"] == OutputState.NO_OUTPUT

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """Place an output that cannot be compared with one end by its difference from the other."""
        if self.why_untestable(middle):
            return None
        from_start, from_end = self.differ(start, middle), self.differ(middle, end)
        if from_start:
            return 0.5 if from_end else 1
        return 0 if from_start is False or from_end else None

    def _differ(self, first: Trial, second: Trial) -> bool:
        found = self._compare(first, second)
        changed = found["output_changed"] or found["output_state"] == OutputState.NOT_STORED
        return bool(_changes(first, second, changed).output)

    def _compare(self, first: Trial, second: Trial) -> DifferenceFields:
        found = compare_outputs(self.trials.pixels, second.output, first.output)
        return difference_fields(next(iter(found.values()), None), self.trials.limits.tolerance)

    def _measured(self, setup: Setup) -> Measured:
        if not (stages := self.trial(setup).output):
            return {"output": None, "output_id": None, "repeatable": None}
        hashes = [stages[0].get("text_sha256"), *(array["sha256"] for array in stages[0]["arrays"])]
        text, repeatable = stages[0].get("text"), stages[0].get("repeatable")
        return {"output": text, "output_id": digest(hashes)[:8], "repeatable": repeatable}

    def _size(self, first: Setup, second: Setup) -> ChangeSize:
        return {**ChangeSize(), **self._compare(self.trial(first), self.trial(second))}


class MemoryJudge(Judge):
    kind = SearchKind.MEMORY

    def why_untestable(self, setup: Setup) -> str | None:
        unknown = "its peak memory is unknown" if self.trial(setup).peak_bytes is None else None
        return super().why_untestable(setup) or unknown

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        if self.why_untestable(middle):
            return None
        sides = [_side(self.trial(setup)) for setup in (start, middle, end)]
        grows = growth_change(sides[0], sides[-1])
        first, own, last = ((s.growth_bytes if grows else s.peak_bytes) or 0 for s in sides)
        return (own - first) / (last - first) if last != first else None

    def _differ(self, first: Trial, second: Trial) -> bool:
        return bool(_changes(first, second).memory)

    def _is_loss(self, first: Setup, second: Setup) -> bool:
        return _changes(self.trial(first), self.trial(second)).memory == ChangeKind.MEMORY

    def _measured(self, setup: Setup) -> Measured:
        trial = self.trial(setup)
        return {"peak_bytes": trial.peak_bytes, "growth_bytes": trial.growth_bytes}


class TimeJudge(Judge):
    """Setups are timed in pairs, so the time of each follows from a chain of ratios."""

    kind = SearchKind.TIME

    def __init__(self, trials: TrialRunner, case: Case) -> None:
        super().__init__(trials, case)
        self._seconds: dict[str, float] = {}
        self._timings: dict[tuple[str, str], Timing | None] = {}

    def differ(self, first: Setup, second: Setup, budget: float | None = None) -> bool | None:
        timing = self._timings.get((first.name, second.name)) or self._time(first, second, budget)
        return time_differs(timing.verdict.word) if timing else None

    def neighbours_differ(self, first: Setup, second: Setup) -> bool | None:
        return self.differ(first, second, NEIGHBOUR_SECONDS)

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        """Time the middle roughly: a wide threshold lets the rounds stop early."""
        gap = math.log(self._seconds[end.name] / self._seconds[start.name])
        threshold = max(self.trials.limits.threshold, math.expm1(abs(gap) / 4))
        timing = self._time(start, middle, threshold=threshold)
        return timing.estimate.log_ratio / gap if timing and timing.estimate else None

    def why_unconfirmed(self, first: Setup, second: Setup) -> str | None:
        """Time a change again, in new processes. The verdict `same` needs no second timing."""
        earlier = self._timings.get((first.name, second.name))
        if earlier and earlier.verdict.word == Verdict.SAME:
            return None
        slower = self._seconds[second.name] > self._seconds[first.name]
        timing = self._time(first, second, again=True)
        if timing and timing.verdict.word == (Verdict.SLOWER if slower else Verdict.FASTER):
            return None
        found = timing.verdict.word if timing else "a failure"
        return f"Timed again, {second.name} against {first.name} gave '{found}'."

    def notes(self, first: Setup, second: Setup) -> list[str]:
        if not (size := self._size(first, second)):
            return [f"{first.name} and {second.name} could not be timed side by side."]
        ratio = phrases.interval(size["ratio"], size["ratio_low"], size["ratio_high"])
        return [f"{second.name} takes {ratio} times as long as {first.name}: {size['verdict']}."]

    def _is_loss(self, first: Setup, second: Setup) -> bool:
        return self._seconds[second.name] > self._seconds[first.name]

    def _measured(self, setup: Setup) -> Measured:
        return {"seconds": self._seconds.get(setup.name)}

    def _size(self, first: Setup, second: Setup) -> ChangeSize:
        forward = self._timings.get((first.name, second.name))
        timing = forward or self._timings.get((second.name, first.name))
        if not timing or not timing.estimate:
            return {}
        estimate, verdict = timing.estimate, timing.verdict.word
        if not forward:
            estimate = replace(estimate, log_ratio=-estimate.log_ratio)
            verdict = verdict and _OPPOSITE.get(verdict, verdict)
        low, high = estimate.interval
        size: ChangeSize = {"ratio": estimate.ratio, "ratio_low": low, "ratio_high": high}
        return {**size, "verdict": verdict, "rounds": timing.rounds, "clock": timing.clock}

    def _time(
        self,
        first: Setup,
        second: Setup,
        budget: float | None = None,
        threshold: float | None = None,
        again: bool = False,
    ) -> Timing | None:
        found = self.trials.time((first, second), [self.case], threshold, budget, again)
        timing = found.get(self.case.id)
        if threshold is None:
            self._timings[first.name, second.name] = timing
        if timing and timing.estimate:
            known = self._seconds.setdefault(first.name, timing.seconds / timing.estimate.ratio)
            self._seconds[second.name] = known * timing.estimate.ratio
        return timing


JUDGES: dict[SearchKind, type[Judge]] = {
    judge.kind: judge for judge in (ErrorJudge, OutputJudge, TimeJudge, MemoryJudge)
}


def time_differs(verdict: Verdict | None) -> bool | None:
    """Return whether a verdict is a change, or None if it is undecided."""
    if find_changes(Side(), Side(), verdict).time:
        return True
    return False if verdict == Verdict.SAME else None


def _changes(first: Trial, second: Trial, output_changed: bool | None = None) -> Changes:
    return find_changes(_side(first), _side(second), output_changed=output_changed)


def _side(trial: Trial) -> Side:
    return Side(trial.status, trial.peak_bytes, trial.growth_bytes)
