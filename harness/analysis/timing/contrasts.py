"""Compute the ratio of any two cases that were timed together, or beside the same third one."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from harness.analysis.timing import ratios
from harness.analysis.timing.ratios import Estimate, RoundRatios
from harness.analysis.timing.timings import Timing
from harness.analysis.timing.verdicts import Decision, decide
from harness.results.blocks import Blocks
from harness.results.kinds import Basis, Verdict
from harness.results.run import ResultKey

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Contrast:
    estimate: Estimate
    verdict: Decision
    basis: Basis = Basis.MEASURED


ITSELF = Contrast(Estimate(0.0, 0), Decision(Verdict.SAME))
SAME_CODE = Contrast(Estimate(0.0, 0), Decision(Verdict.SAME), Basis.SAME_CODE)
# The first pair's time over the second's.
ComparedKeys = tuple[ResultKey, ResultKey]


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
        self,
        blocks: Mapping[ResultKey, Blocks],
        timed: Mapping[ResultKey, Timing],
        threshold: float,
    ) -> None:
        self.timed = timed
        self.threshold = threshold
        self._blocks = blocks
        self._shared = {p: (t.timed_in, p[1]) for p, t in timed.items() if t.timed_in != p[0]}
        self._links: dict[ComparedKeys, _Link] = {}
        self._judged = {
            self._measured((pair, (t.against, pair[1]))): Contrast(t.estimate, t.verdict)
            for pair, t in timed.items()
            if t.estimate
        }

    def against(self, pairs: Sequence[ResultKey], other: ResultKey) -> dict[ResultKey, Contrast]:
        """Compare each pair with `other`. Reuse earlier verdicts, to keep a report consistent."""
        measured = {pair: self._measured((pair, other)) for pair in pairs}
        self.settle([[key for key in measured.values() if key not in self._judged]])
        found = {pair: self._judged[key] for pair, key in measured.items() if key in self._judged}
        return {**found, other: ITSELF}

    def settle(self, groups: Sequence[Sequence[ComparedKeys]]) -> None:
        """Judge these comparisons together, and keep the verdicts for `against`."""
        self._judged |= self.judge([{self._measured(c): [c] for c in group} for group in groups])

    def judge(self, groups: Sequence[Mapping[K, Sequence[ComparedKeys]]]) -> dict[K, Contrast]:
        """Judge the mean of each list of comparisons. A shared measurement counts once.

        The means share their variance within a group, and one error rate overall.
        """
        keys: dict[K, frozenset[ComparedKeys]] = {}
        estimates: dict[frozenset[ComparedKeys], Estimate] = {}
        same_code = set()
        for group in groups:
            own = {key: frozenset(map(self._measured, each)) for key, each in group.items() if each}
            same_code |= {each for each in own.values() if all(a == b for a, b in each)}
            distinct = (each for each in dict.fromkeys(own.values()) if each not in same_code)
            estimates |= ratios.estimate({each: self._sample(each) for each in distinct})
            keys |= own
        verdicts = decide(estimates, self.threshold)
        found = {each: Contrast(estimate, verdicts[each]) for each, estimate in estimates.items()}
        found |= dict.fromkeys(same_code, SAME_CODE)
        return {key: found[each] for key, each in keys.items() if each in found}

    def _measured(self, comparison: ComparedKeys) -> ComparedKeys:
        own, other = comparison
        return self._shared.get(own, own), self._shared.get(other, other)

    def _sample(self, comparisons: Collection[ComparedKeys]) -> RoundRatios:
        """Average the log ratios, in each round that measured all of them. Same code adds 0."""
        differing = [(own, other) for own, other in sorted(comparisons) if own != other]
        links = [link for own, other in differing if (link := self._chain(own, other)).rounds]
        if not links:
            return RoundRatios([])
        count = len(links) + len(comparisons) - len(differing)
        total = _add([(1 / count, link) for link in links])
        trims = all(ratios.trims_rounds(self._blocks.get(own, {})) for own, _ in differing)
        block_variance = total.block_variance * len(links) / count**2
        return RoundRatios(list(total.rounds.values()), block_variance, trims)

    def _chain(self, own: ResultKey, other: ResultKey) -> _Link:
        ours, theirs = self._measured(
            ((self.timed[own].against, own[1]), (self.timed[other].against, other[1]))
        )
        steps = ((1, own, ours), (1, ours, theirs), (-1, other, theirs))
        return _add([(sign, self._link(a, b)) for sign, a, b in steps if a != b])

    def _link(self, own: ResultKey, other: ResultKey) -> _Link:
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
    if len(terms) == 1 and terms[0][0] == 1:
        return terms[0][1]
    shared = set.intersection(*(set(link.rounds) for _, link in terms))
    return _Link(
        {n: sum(weight * link.rounds[n] for weight, link in terms) for n in sorted(shared)},
        fmean([link.block_variance for _, link in terms]),
    )
