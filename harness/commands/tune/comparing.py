"""Time the changes in lockstep, and keep those whose gain is shown and whose audit is clean."""

import itertools
import math
from collections.abc import Sequence

from harness.analysis.run import RunAnalysis
from harness.analysis.timing.contrasts import Contrast
from harness.analysis.timing.verdicts import FIRST_LOOK
from harness.commands.tune.auditing import VariantAudits
from harness.commands.tune.search import CLEAR_GAIN
from harness.commands.tune.trials import LoaderTrials
from harness.commands.tune.variants import Variant, VariantChange, path_of
from harness.results.kinds import Verdict

# Rounds go on, within the budget, until the total gain has a standard error as small as this.
PRECISE = 0.02
MOST_ROUNDS = 100
# A gain that seems large may get up to this many rounds, even beyond the budget.
CLEAR_ROUNDS = 8


class VariantTimes:
    """What the rounds so far say about the variants."""

    def __init__(self, trials: LoaderTrials, analysis: RunAnalysis | None = None) -> None:
        self._trials = trials
        self.analysis = analysis or RunAnalysis(trials.run)
        self._least_ratio = 1 / (1 + self.analysis.threshold)

    def contrast(self, after: Variant, before: Variant) -> Contrast | None:
        pair, other = self._trials.pair(after), self._trials.pair(before)
        if pair not in self.analysis.timed or other not in self.analysis.timed:
            return None
        return self.analysis.contrasts.against([pair], other).get(pair)

    def per_second(self, variant: Variant) -> float | None:
        given = self._trials.given
        if not (contrast := self.contrast(variant, given)):
            return None
        # Use the ratio, because its own time includes the machine's drift between rounds.
        return 1 / (self.analysis.timed[self._trials.pair(given)].seconds * contrast.estimate.ratio)

    def is_shown(self, gain: Contrast | None) -> bool:
        """On a busy machine even a large gain may get no verdict, so its interval counts too."""
        if gain is None or gain.estimate.rounds < FIRST_LOOK:
            return False
        is_faster = gain.verdict.word == Verdict.FASTER
        return is_faster or (gain.estimate.interval[1] or 1) < self._least_ratio

    def is_open(self, gain: Contrast | None) -> bool:
        """Tell whether it seems to gain, and more rounds could show that."""
        seems_faster = gain is not None and gain.estimate.ratio < self._least_ratio
        return seems_faster and not self.is_shown(gain)


class ChangeComparison:
    def __init__(
        self, trials: LoaderTrials, audits: VariantAudits, changes: Sequence[VariantChange]
    ) -> None:
        self._trials, self._audits = trials, audits
        self.changes = list(changes)
        # What was dropped for want of rounds: the variants before it and after it.
        self.undecided: list[tuple[Variant, Variant]] = []

    @property
    def path(self) -> list[Variant]:
        return path_of(self._trials.given, self.changes)

    def run(self) -> None:
        """Drop changes until each one that is left gains over those before it."""
        while self.changes:
            times = self._time()
            links = list(itertools.pairwise(self.path))
            unshown = [
                place
                for place, (before, after) in enumerate(links)
                if not times.is_shown(times.contrast(after, before))
            ]
            # A variant that fails hides the gain of the next change, which may be real.
            failed = [place for place in unshown if links[place][1] in self._trials.reasons]
            dropped = failed[:1] or unshown or self._first_faulty()
            if not dropped:
                return
            for before, after in (links[place] for place in dropped):
                if times.is_open(times.contrast(after, before)):
                    self.undecided.append((before, after))
            self.changes = [c for place, c in enumerate(self.changes) if place not in dropped]
            if not self._trials.workers(self.path[-1]):
                self.changes = [c for c in self.changes if not {"persistent", "prefetch"} & set(c)]

    def _first_faulty(self) -> list[int]:
        """Audit all the changes together. If that adds a finding, find the one that does."""
        _, *changed = self.path
        if self._audits.is_clean(changed[-1]):
            return []
        return [next(n for n, each in enumerate(changed) if not self._audits.is_clean(each))]

    def _time(self) -> VariantTimes:
        trials, path = self._trials, self.path
        seconds = 0.0
        while True:
            times = VariantTimes(trials)
            if any(each in trials.reasons for each in path) or not self._needs_round(
                times, seconds
            ):
                return times
            seconds = trials.round(path)

    def _needs_round(self, times: VariantTimes, seconds: float) -> bool:
        """`seconds` is what the last round took, or 0 if these changes have had none yet."""
        trials, path = self._trials, self.path
        links = [*itertools.pairwise(path), (path[0], path[-1])]
        gains = [gain for before, after in links if (gain := times.contrast(after, before))]
        rounds = min((gain.estimate.rounds for gain in gains), default=0)
        if len(gains) < len(links) or rounds < FIRST_LOOK:
            return True
        still_open = [gain for gain in gains[:-1] if times.is_open(gain)]
        is_clear = any(1 / gain.estimate.ratio >= CLEAR_GAIN for gain in still_open)
        # The rounds alone never take longer than the whole budget.
        in_rounds = sum(event["seconds"] for event in trials.run.rounds)
        if is_clear and rounds < CLEAR_ROUNDS and in_rounds < trials.budget.seconds:
            return True
        is_rough = (gains[-1].estimate.error or math.inf) > PRECISE and times.is_shown(gains[-1])
        for_audit = 0 if self._audits.has(path[-1]) else self._audits.seconds
        seconds = seconds or trials.run.rounds[-1]["seconds"]
        has_time = trials.budget.left > seconds + for_audit and rounds < MOST_ROUNDS
        return has_time and (bool(still_open) or is_rough)
