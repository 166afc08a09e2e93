"""Compute the ratio of any two cases that were timed together, or beside the same third one."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from harness.analysis import ratios
from harness.analysis.ratios import Estimate, Sample
from harness.analysis.timings import Timing
from harness.analysis.verdicts import Decision, decide
from harness.results.blocks import Blocks
from harness.results.kinds import Verdict
from harness.results.run import Pair

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Contrast:
    estimate: Estimate
    verdict: Decision


ITSELF = Contrast(Estimate(0.0, 0), Decision(Verdict.SAME))


@dataclass(frozen=True)
class _Link:
    """A log ratio for each round."""

    rounds: Mapping[int, float]
    block_variance: float


class Contrasts:
    """Links each cell to the reference cell of its case, and the references to each other.

    A ratio is the sum of links within a round. That also joins cells that were measured in
    different groups, and costs one pass over the blocks however many ratios are asked for.
    """

    def __init__(
        self, blocks: Mapping[Pair, Blocks], timed: Mapping[Pair, Timing], threshold: float
    ) -> None:
        self.timed = timed
        self.threshold = threshold
        self._blocks = blocks
        self._links: dict[tuple[Pair, Pair], _Link] = {}
        self._judged = {
            (pair, (timing.against, pair[1])): Contrast(timing.estimate, timing.verdict)
            for pair, timing in timed.items()
            if timing.estimate
        }

    def sample(self, pairs: Sequence[tuple[Pair, Pair]]) -> Sample:
        """Average the log ratios of the pairs, in each round that measured all of them."""
        links = [link for own, other in pairs if (link := self._chain(own, other)).rounds]
        if not links:
            return Sample([])
        total = _add([(1 / len(links), link) for link in links])
        return Sample(list(total.rounds.values()), total.block_variance / len(links))

    def against(self, pairs: Sequence[Pair], other: Pair) -> dict[Pair, Contrast]:
        """Compare each pair with `other`. Reuse earlier verdicts, to keep a report consistent."""
        new = [pair for pair in pairs if pair != other and (pair, other) not in self._judged]
        self.settle([[(pair, other) for pair in new]])
        found = {p: self._judged[p, other] for p in pairs if (p, other) in self._judged}
        return {**found, other: ITSELF}

    def settle(self, groups: Sequence[Sequence[tuple[Pair, Pair]]]) -> None:
        """Judge these comparisons together, and keep the verdicts for `against`."""
        self._judged |= self.judge([{key: self.sample([key]) for key in keys} for keys in groups])

    def judge(self, groups: Sequence[Mapping[K, Sample]]) -> dict[K, Contrast]:
        """Judge samples. They share their variance within a group, and one error rate overall."""
        estimates: dict[K, Estimate] = {}
        for group in groups:
            estimates |= ratios.estimate(group)
        verdicts = decide(estimates, self.threshold)
        return {key: Contrast(estimate, verdicts[key]) for key, estimate in estimates.items()}

    def _chain(self, own: Pair, other: Pair) -> _Link:
        ours, theirs = ((self.timed[pair].against, pair[1]) for pair in (own, other))
        steps = ((1, own, ours), (1, ours, theirs), (-1, other, theirs))
        return _add([(sign, self._link(a, b)) for sign, a, b in steps if a != b])

    def _link(self, own: Pair, other: Pair) -> _Link:
        if (own, other) not in self._links:
            clocks = {self.timed[pair].clock for pair in (own, other) if pair in self.timed}
            clock = "cpu" if clocks == {"cpu"} else "wall"
            found = ratios.by_round(self._blocks.get(own, {}), self._blocks.get(other, {}), clock)
            self._links[own, other] = _Link(
                {number: log_ratio for number, (log_ratio, _) in found.items()},
                fmean([variance for _, variance in found.values()]) if found else 0.0,
            )
        return self._links[own, other]


def _add(terms: Sequence[tuple[float, _Link]]) -> _Link:
    """Add weighted links. The cell between two links cancels, so their variances do not add."""
    shared = set.intersection(*(set(link.rounds) for _, link in terms))
    return _Link(
        {n: sum(weight * link.rounds[n] for weight, link in terms) for n in sorted(shared)},
        fmean([link.block_variance for _, link in terms]),
    )
