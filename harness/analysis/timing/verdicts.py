"""Give all the comparisons of a run their verdicts together, to control the error rate."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from harness.analysis.timing import student
from harness.analysis.timing.ratios import Estimate
from harness.results.kinds import Verdict

K = TypeVar("K", bound=Hashable)

# The fewest rounds that give a verdict. Each later test of the same comparison is another look.
FIRST_LOOK = 3
# The expected share of false verdicts among `faster` and `slower`, over all looks together.
FALSE_DISCOVERY_RATE = 0.05
_POWER_80 = 0.84


class Decision(NamedTuple):
    word: Verdict | None = None
    # If inconclusive: the size of a change that would have been found four times in five.
    detectable: float | None = None


def decide(estimates: Mapping[K, Estimate], threshold: float) -> dict[K, Decision]:
    margin = math.log1p(threshold)
    ready = {key: e for key, e in estimates.items() if e.rounds >= FIRST_LOOK}
    different, level = _discoveries(
        {key: _p_no_difference(e) / _share(e) for key, e in ready.items()}
    )
    changed = {key for key in different if abs(ready[key].log_ratio) > margin}
    equivalent, _ = _discoveries(
        {k: _p_outside(e, margin) / _same_share(e) for k, e in ready.items() if k not in changed}
    )

    def verdict(key: K, estimate: Estimate) -> Decision:
        low, high = estimate.interval
        if estimate.error is None or low is None or high is None:
            return Decision()
        if key in changed:
            return Decision(Verdict.SLOWER if estimate.log_ratio > 0 else Verdict.FASTER)
        if key in equivalent and -margin < math.log(low) and math.log(high) < margin:
            return Decision(Verdict.SAME)
        needed = (
            student.quantile(estimate.freedom, 1 - level * _share(estimate) / 2) * estimate.error
        )
        # Capped, because after two rounds it can overflow a float.
        change = min(max(margin, needed) + _POWER_80 * estimate.error, 10)
        return Decision(Verdict.INCONCLUSIVE, math.expm1(change))

    return {key: verdict(key, estimate) for key, estimate in estimates.items()}


def _share(estimate: Estimate) -> float:
    """Return the part of the error rate that this look may spend.

    A look after one more round mostly repeats the last, so the chances to err grow only with the
    logarithm of the rounds, and this share keeps their sum bounded however long a run goes on.
    """
    return 1 / (4 * (1 + math.log(max(1, estimate.rounds / FIRST_LOOK))) ** 2)


def _same_share(estimate: Estimate) -> float:
    """Allow `same` more errors: a wrong one is nearly always a change just past the threshold."""
    return math.sqrt(_share(estimate))


def _p_no_difference(estimate: Estimate) -> float:
    assert estimate.error
    return 2 * student.below(estimate.freedom, -abs(estimate.log_ratio) / estimate.error)


def _p_outside(estimate: Estimate, margin: float) -> float:
    """Apply two one-sided tests. Only the nearer edge of the margin matters."""
    assert estimate.error
    return student.below(estimate.freedom, (abs(estimate.log_ratio) - margin) / estimate.error)


def _discoveries(p_values: Mapping[K, float]) -> tuple[set[K], float]:
    """Apply Benjamini-Hochberg. Return what passes, and the level that one more would need."""
    ordered = sorted(p_values, key=p_values.__getitem__)
    step = FALSE_DISCOVERY_RATE / max(1, len(ordered))
    passing = (rank for rank, key in enumerate(ordered, 1) if p_values[key] <= rank * step)
    count = max(passing, default=0)
    return set(ordered[:count]), min(FALSE_DISCOVERY_RATE, (count + 1) * step)
