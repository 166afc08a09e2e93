"""List the comparisons of a run that more rounds could decide."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from harness.analysis.advice.choice import choices
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.ratios import MOST_LUCK, ROUNDS_TO_TRIM, Estimate, trims_rounds
from harness.analysis.timing.timings import Timing
from harness.results.kinds import Verdict
from harness.results.run import ResultKey, Run


class Undecided(NamedTuple):
    # These must be timed in the same round.
    pairs: frozenset[ResultKey]
    estimate: Estimate


def undecided(analysis: RunAnalysis, recommends: bool) -> tuple[list[Undecided], list[Undecided]]:
    """Return the open comparisons that the gate or the advice needs, and then the others."""
    first = _of_cells(analysis, analysis.upgrade_timed)
    rest = _of_cells(analysis, analysis.timed)
    if recommends:
        families = _of_recommendations(analysis)
        if families and not first:
            first = families[0]
        of_others = [each for family in families[1:] for each in family]
        rest = [*of_others, *rest, *_of_pipelines(analysis), *_of_effects(analysis)]
    return first, rest


def together(analysis: RunAnalysis, pairs: list[ResultKey], estimate: Estimate) -> Undecided:
    """Add the cell that links these pairs, and replace each by the pair that is timed for it."""
    run = analysis.run
    linked = (*pairs, *((run.against(case), case) for _, case in pairs))
    return Undecided(frozenset(map(run.timed_as, linked)), estimate)


def timed_beside(run: Run, pair: ResultKey, against: str) -> frozenset[ResultKey]:
    """Return the two pairs whose blocks compare a pair with the cell `against`."""
    return frozenset({run.timed_as(pair), run.timed_as((against, pair[1]))})


def _of_cells(analysis: RunAnalysis, timed: Mapping[ResultKey, Timing]) -> list[Undecided]:
    return [
        Undecided(timed_beside(analysis.run, pair, timing.against), timing.estimate)
        for pair, timing in timed.items()
        if timing.estimate and _is_open(analysis.run, pair, timing.estimate, timing.verdict.word)
    ]


def _is_open(run: Run, pair: ResultKey, estimate: Estimate, verdict: Verdict | None) -> bool:
    """Tell whether it is inconclusive, or is a small change that one odd process could explain."""
    if verdict not in (Verdict.FASTER, Verdict.SLOWER):
        return verdict == Verdict.INCONCLUSIVE
    is_rough = estimate.rounds < ROUNDS_TO_TRIM and abs(estimate.log_ratio) < MOST_LUCK
    return is_rough and trims_rounds(run.blocks.get(run.timed_as(pair), {}))


def _of_recommendations(analysis: RunAnalysis) -> list[list[Undecided]]:
    """Return what could still change the advice of each family, the leading family first."""
    return [
        list(
            dict.fromkeys(
                together(analysis, list(chain.from_iterable(comparisons)), contrast.estimate)
                for comparisons, contrast in choice.unsettled
            )
        )
        for choice in choices(analysis)
    ]


def _of_effects(analysis: RunAnalysis) -> list[Undecided]:
    return [
        together(analysis, list(chain.from_iterable(effect.pairs)), effect.contrast.estimate)
        for effect in analysis.effects
        if effect.contrast.verdict.word == Verdict.INCONCLUSIVE
    ]


def _of_pipelines(analysis: RunAnalysis) -> list[Undecided]:
    """Return the baseline's own pipelines that are too close to the first of their family."""
    return [
        together(analysis, [pair, first], contrast.estimate)
        for firsts in analysis.first_pipelines.values()
        for pair, first in firsts.items()
        if pair[0] == analysis.run.plan.baseline
        and (contrast := analysis.contrasts.against([pair], first).get(pair))
        and contrast.verdict.word == Verdict.INCONCLUSIVE
    ]
