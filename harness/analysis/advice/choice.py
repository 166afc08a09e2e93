"""For each family of cases, choose the cell and the pipeline to advise.

`winner.py` has the rule. This module says which results may win, and which of them are ties.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from harness.analysis.advice.distance import Distances
from harness.analysis.advice.winner import pick_winner, within
from harness.analysis.outputs.fields import OutputFields, OutputState
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.contrasts import ComparedKeys, Contrast
from harness.analysis.timing.verdicts import FIRST_LOOK
from harness.results.kinds import Advice, Status, Verdict
from harness.results.run import ResultKey
from harness.suites import LOADER, parse_case_id
from harness.suites.recipes import RECIPES_SUITE

# Two times within this many standard errors may be equal, even as the best and worst of many.
EQUAL_ERRORS = 4
# Each comparison is judged together with this many of the fastest results, to estimate the noise.
PEERS = 8


class GainEvidence(NamedTuple):
    comparisons: Sequence[ComparedKeys]
    contrast: Contrast


class AdvisedChange(NamedTuple):
    before: ResultKey
    after: ResultKey
    gain: Contrast


@dataclass(frozen=True)
class Choice:
    family: str
    reference: ResultKey
    outcome: Advice
    # These two are against the reference. The ranking goes from the fastest to the slowest.
    outputs: dict[ResultKey, OutputFields]
    ranking: dict[ResultKey, Contrast]
    # The whole change, and its parts. Gains are corrected for selection bias.
    total: AdvisedChange | None = None
    steps: Sequence[AdvisedChange] = ()
    # The best choice for users who cannot change their code, if the advice changes it.
    same_case: AdvisedChange | None = None
    # These two are against the choice.
    ties: dict[ResultKey, Contrast] = field(default_factory=dict)
    faster_with_other_pixels: tuple[ResultKey, Contrast] | None = None
    # The comparisons that could still change the choice.
    unsettled: Sequence[GainEvidence] = ()


def choices(analysis: RunAnalysis) -> list[Choice]:
    """Return a choice for each family that was timed. The one that leads the report is first."""
    run = analysis.run
    proved = [cell.id for cell in run.plan.cells if run.cell_status(cell.id).status == Status.OK]
    failing = _failing_cells(analysis)
    working = [cell for cell in proved if cell not in failing]
    found = []
    for family, cases in analysis.families.items():
        if reference := _reference(analysis, cases):
            # A loader may fail with one setting, and the cell is still fine with the others.
            cells = proved if _has_settings(cases) else working
            found.append(_Chooser(analysis, family, reference, cells).choose())
    if not found:
        return []
    lead = _lead(analysis, found)
    return [lead, *(choice for choice in found if choice is not lead)]


def _failing_cells(analysis: RunAnalysis) -> set[str]:
    """Return the cells in which a case failed.

    The later scripts of a family do not count. They are alternatives to the first, and may need a
    package that the cell lacks.
    """
    alternatives = {
        case
        for cases in analysis.families.values()
        for case in cases[1:]
        if parse_case_id(case).suite == "script"
    }
    return {
        cell
        for (cell, case), event in analysis.run.cases.items()
        if event["status"] == Status.FAILED and case not in alternatives
    }


def _has_settings(cases: Sequence[str]) -> bool:
    return len(cases) > 1 and parse_case_id(cases[0]).suite == LOADER


def _reference(analysis: RunAnalysis, cases: Sequence[str]) -> ResultKey | None:
    """Return the baseline's first timed pipeline, or else that of the cell which replaces it."""
    references = [(analysis.run.against(case), case) for case in cases]
    timed = [pair for pair in references if pair in analysis.timed]
    return min(timed, key=lambda pair: pair[0] != analysis.run.plan.baseline, default=None)


def _lead(analysis: RunAnalysis, found: Sequence[Choice]) -> Choice:
    """Return the choice that opens the report: by the kind of its family, and then by its gain."""

    def is_whole(choice: Choice) -> bool:
        if _is_recipe(choice.reference):
            return True
        stages = {stage["name"] for stage in analysis.run.stages(choice.reference)}
        return choice.family != choice.reference[1] and {"decode", "resize"} <= stages

    def priority(choice: Choice) -> tuple[bool, ...]:
        cell, case = choice.reference
        return (
            _has_settings(analysis.families[choice.family]),
            choice.outcome != Advice.NONE,
            cell == analysis.run.plan.baseline,
            any(output["output_changed"] is not None for output in choice.outputs.values()),
            _is_recipe(choice.reference),
            is_whole(choice),
            parse_case_id(case).is_user_code,
        )

    top = max(map(priority, found))
    rivals = [choice for choice in found if priority(choice) == top]
    if is_whole(rivals[0]):
        return rivals[0]
    ratios = {
        position: choice.total.gain.estimate.ratio
        for position, choice in enumerate(rivals)
        if choice.total and choice.steps
    }
    # Of gains that are about equal, take the first, so that noise does not change the report.
    winner = pick_winner(ratios, lambda position: (position,), within(ratios, analysis.threshold))
    return rivals[0] if winner is None else rivals[winner]


def _is_recipe(pair: ResultKey) -> bool:
    return parse_case_id(pair[1]).suite == RECIPES_SUITE


class _Chooser:
    def __init__(
        self, analysis: RunAnalysis, family: str, reference: ResultKey, cells: Sequence[str]
    ) -> None:
        self._analysis = analysis
        self._family = family
        self._reference = reference
        self._contrasts = analysis.contrasts
        self._cases = analysis.families[family]
        # A ratio below this is a gain.
        self._limit = 1 / (1 + analysis.threshold)
        self._distances = Distances(analysis.run, reference[0])
        pairs = [(cell, case) for case in self._cases for cell in cells]
        pairs = [pair for pair in pairs if pair in analysis.timed]
        found = self._contrasts.against(pairs, reference)
        pairs = [pair for pair in pairs if pair in found]
        self._outputs = {pair: analysis.output_fields(pair, reference) for pair in pairs}
        fastest_first = sorted(pairs, key=lambda pair: found[pair].estimate.ratio)
        self._ranking = {pair: found[pair] for pair in fastest_first}
        # A change of code is smaller than any change of cell.
        smallest_first = sorted(pairs, key=lambda pair: self._distances.rank[pair[0]])
        # The results that may be advised, each with its place in that order.
        self._usable = {
            pair: place
            for place, pair in enumerate(smallest_first)
            if self._keeps_output(pair) and self._reads_every_file(pair)
        }
        rounds = max((found[pair].estimate.rounds for pair in self._usable), default=0)
        self._undecided = 0 < rounds < FIRST_LOOK
        by_time = (analysis.run.timed_as(pair) for pair in self._ranking if pair in self._usable)
        self._peers = list(dict.fromkeys(by_time))[:PEERS]
        # Each comparison that is still open, with the choice that depends on it.
        self._open: list[tuple[ResultKey, GainEvidence]] = []

    def choose(self) -> Choice:
        reference = self._reference
        choice = Choice(self._family, reference, Advice.NONE, self._outputs, self._ranking)
        if not self._usable:
            return choice
        by_case = {case: pair for case in self._cases if (pair := self._best_of_case(case))}
        best = self._winner(by_case.values()) or reference
        others = self._against([p for p in self._ranking if self._may_match(p, best)], best)
        ties = {
            pair: contrast
            for pair, contrast in others.items()
            if pair in self._usable
            and contrast.verdict.word in (Verdict.SAME, Verdict.INCONCLUSIVE)
        }
        faster = (
            (pair, contrast)
            for pair, contrast in others.items()
            if self._outputs[pair]["output_changed"] and self._is_faster(contrast)
        )
        stays = best == reference and best[0] == self._analysis.run.plan.baseline
        same_case = by_case.get(reference[1]) if best[1] != reference[1] else None
        outcome = Advice.KEEP if stays else Advice.SWITCH
        if self._undecided:
            outcome = Advice.UNDECIDED
        return replace(
            choice,
            outcome=outcome,
            total=self._step(reference, best),
            steps=[] if stays else self._steps(best),
            same_case=self._step(reference, same_case) if same_case else None,
            ties={} if self._undecided else ties,
            faster_with_other_pixels=next(faster, None),
            unsettled=self._unsettled(best),
        )

    def _keeps_output(self, pair: ResultKey) -> bool:
        """Tell whether it may be advised. A loader's setting may give other random draws."""
        output, in_place = self._outputs[pair], (self._reference[0], pair[1])
        if _has_settings(self._cases) and in_place in self._outputs:
            if pair == in_place:
                return True
            output = self._analysis.output_fields(pair, in_place)
        return output["output_changed"] is False or output["output_state"] == OutputState.NO_OUTPUT

    def _reads_every_file(self, pair: ResultKey) -> bool:
        """Tell whether it was shown to read all that the reference reads. Only recipes may not."""
        if not _is_recipe(pair) or pair[1] == self._reference[1]:
            return True
        tried = self._analysis.run.cases[pair].get("unusual_files", {})
        return bool(tried) and "raises" not in tried.values()

    def _may_match(self, pair: ResultKey, best: ResultKey) -> bool:
        """Tell whether the pair is near enough to be worth a comparison. Most are far behind."""
        own, other = self._ranking[pair].estimate, self._ranking[best].estimate
        doubt = 2 * EQUAL_ERRORS * math.hypot(own.error or 0, other.error or 0)
        return pair != best and own.ratio * self._limit**2 <= other.ratio * math.exp(min(doubt, 10))

    def _best_of_case(self, case: str) -> ResultKey | None:
        """Return the cell for one case, or None if no cell makes that case worth a change."""
        pairs = [pair for pair in self._usable if pair[1] == case]
        if self._reference in self._usable:
            pairs = self._gains_over(self._reference, pairs)
        # Another cell must also beat the same code in the user's own cell, which stays a candidate.
        in_place = self._reference[0], case
        if in_place != self._reference and in_place in self._usable:
            gains = self._gains_over(in_place, pairs)
            pairs = [pair for pair in pairs if pair == in_place or pair in gains]
        return self._winner(pairs)

    def _gains_over(self, other: ResultKey, pairs: Sequence[ResultKey]) -> list[ResultKey]:
        """Return the pairs that are faster than `other`, and note the comparisons still open."""
        found = self._against(pairs, other)
        for pair, contrast in found.items():
            self._note_if_open(pair, GainEvidence([(pair, other)], contrast), self._limit)
        return [pair for pair, contrast in found.items() if self._is_faster(contrast)]

    def _winner(self, candidates: Iterable[ResultKey]) -> ResultKey | None:
        """Return the smallest change that is as fast as the best.

        Each changed axis must give a speed-up.
        """
        wanted = set(candidates)
        times = {pair: own.estimate.ratio for pair, own in self._ranking.items() if pair in wanted}
        return pick_winner(
            times, lambda pair: (self._usable[pair],), self._ties, self._each_axis_gains
        )

    def _ties(self, best: ResultKey, smaller: Sequence[ResultKey]) -> Iterator[ResultKey]:
        near = [pair for pair in smaller if self._may_match(pair, best)]
        for pair, contrast in self._against(near, best).items():
            if not self._beats(best, pair, contrast):
                yield pair

    def _beats(self, best: ResultKey, smaller: ResultKey, behind: Contrast) -> bool:
        """Tell whether the smaller change is too slow to count as a tie.

        If the best has both another cell and another pipeline, it must gain the threshold twice.
        Otherwise two routes of about equal speed would swap places from run to run.
        """
        lead = _inverse(behind)
        changes_both = best[0] != smaller[0] and best[1] != smaller[1]
        limit = self._limit**2 if changes_both else self._limit
        self._note_if_open(best, GainEvidence([(best, smaller)], lead), limit)
        return self._is_clear(lead, limit) if changes_both else self._is_faster(lead)

    def _each_axis_gains(self, pair: ResultKey) -> bool:
        """Tell whether each changed axis gives a speed-up, where a cell without it was timed."""
        undone = ((cell, pair[1]) for cell in self._distances.one_axis_back(pair[0]))
        return all(self._axis_gains(pair, other) for other in undone if other in self._usable)

    def _axis_gains(self, pair: ResultKey, other: ResultKey) -> bool:
        own = self._against([pair], other).get(pair)
        effect = self._analysis.effect_of.get((pair, other))
        if effect:
            evidence = GainEvidence(effect.pairs, effect.contrast)
        elif own:
            evidence = GainEvidence([(pair, other)], own)
        else:
            return True
        # An axis may help only together with another. Then its mean effect hides a clear gain.
        if own and self._is_clear(own, self._limit):
            return True
        self._note_if_open(pair, evidence, self._limit)
        return self._is_faster(evidence.contrast)

    def _faster_than(self, other: ResultKey, pairs: Sequence[ResultKey]) -> list[ResultKey]:
        found = self._against(pairs, other)
        return [pair for pair in found if self._is_faster(found[pair])]

    def _against(self, pairs: Sequence[ResultKey], other: ResultKey) -> dict[ResultKey, Contrast]:
        """Compare the pairs with `other`. The peers join in, for a better estimate of the noise."""
        found = self._contrasts.against([*pairs, *self._peers], other) if pairs else {}
        return {pair: found[pair] for pair in pairs if pair in found}

    def _is_faster(self, contrast: Contrast) -> bool:
        if self._undecided:
            return contrast.estimate.ratio < self._limit
        return contrast.verdict.word == Verdict.FASTER

    def _is_clear(self, contrast: Contrast, limit: float) -> bool:
        """Tell whether the whole interval is below the limit."""
        high = contrast.estimate.interval[1]
        most = contrast.estimate.ratio if self._undecided or high is None else high
        return self._is_faster(contrast) and most < limit

    def _note_if_open(self, pair: ResultKey, evidence: GainEvidence, limit: float) -> None:
        """Remember a comparison that more rounds could move to the other side of the limit."""
        low = evidence.contrast.estimate.interval[0]
        if low and low < limit and not self._is_clear(evidence.contrast, limit):
            self._open.append((pair, evidence))

    def _unsettled(self, best: ResultKey) -> list[GainEvidence]:
        """List the open comparisons of the choices that could win, the fastest choice first."""
        slowest = self._ranking[best].estimate.interval[1] or 1
        found = sorted(self._open, key=lambda item: self._ranking[item[0]].estimate.ratio)
        return [
            e for pair, e in found if (self._ranking[pair].estimate.interval[0] or 1) <= slowest
        ]

    def _steps(self, best: ResultKey) -> list[AdvisedChange]:
        """Split the change where each part gains by itself: the code first, then each install."""
        start, leads_to = self._reference, self._distances.leads_to
        if best == start:
            return [self._step(start, best)]
        in_place = self._faster_than(start, [p for p in self._usable if p[0] == start[0]])
        code = (start[0], best[1]) if (start[0], best[1]) in in_place else None
        if code is None and not _is_recipe(best):  # A second recipe would not fit the screen.
            code = self._winner(in_place)
        installs = (p for p in self._usable if p[1] == best[1] and leads_to(p[0], best[0]))
        path = [start]
        for pair in (code, *installs):
            if (
                pair
                and leads_to(path[-1][0], pair[0])
                and self._faster_than(path[-1], [pair])
                and self._faster_than(pair, [best])
            ):
                path.append(pair)
        return [self._step(*both) for both in zip(path, [*path[1:], best], strict=True)]

    def _step(self, before: ResultKey, after: ResultKey) -> AdvisedChange:
        gain = self._against([after], before)[after]
        if bias := self._selection_bias(after) - self._selection_bias(before):
            estimate = replace(gain.estimate, log_ratio=gain.estimate.log_ratio + bias)
            gain = replace(gain, estimate=estimate)
        return AdvisedChange(before, after, gain)

    def _selection_bias(self, pair: ResultKey) -> float:
        """Return by how much a choice is faster than the mean of the results that may equal it.

        The fastest of several equal results seems faster than it is. This is a log ratio.
        """
        own, timed_as = self._ranking.get(pair), self._analysis.run.timed_as
        if own is None or own.verdict.word != Verdict.FASTER:
            return 0.0
        width = 2 * EQUAL_ERRORS * (own.estimate.error or 0)
        gaps = {
            p: self._ranking[p].estimate.log_ratio - own.estimate.log_ratio for p in self._usable
        }
        beside = self._against([other for other, gap in gaps.items() if abs(gap) <= width], pair)
        equal = {
            timed_as(other): gaps[other]
            for other, contrast in beside.items()
            if contrast.verdict.word not in (Verdict.FASTER, Verdict.SLOWER)
            and abs(contrast.estimate.log_ratio) <= EQUAL_ERRORS * (contrast.estimate.error or 0)
        }
        equal.pop(timed_as(self._reference), None)
        return max(0.0, fmean(equal.values() or [0.0]))


def _inverse(contrast: Contrast) -> Contrast:
    opposite = {Verdict.FASTER: Verdict.SLOWER, Verdict.SLOWER: Verdict.FASTER}
    verdict = contrast.verdict
    if verdict.word in opposite:
        verdict = verdict._replace(word=opposite[verdict.word])
    return Contrast(replace(contrast.estimate, log_ratio=-contrast.estimate.log_ratio), verdict)
