"""Choose the cell and pipeline to recommend, among those that can replace each other."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harness.analysis.contrasts import Contrast, Contrasts
from harness.analysis.verdicts import FIRST_LOOK
from harness.results.kinds import Advice, Verdict
from harness.results.run import Pair

_TIED = (Verdict.SAME, Verdict.INCONCLUSIVE)


@dataclass(frozen=True)
class Candidates:
    baseline: str
    reference: Pair
    # What was timed in cells where nothing failed.
    pairs: Sequence[Pair]
    same_pixels: Collection[Pair]
    other_pixels: Collection[Pair]


@dataclass(frozen=True)
class Choice:
    outcome: Advice
    # Against the reference, from the fastest to the slowest.
    ranking: dict[Pair, Contrast]
    best: Pair | None = None
    # These are against `best`.
    ties: dict[Pair, Contrast] = field(default_factory=dict)
    faster_with_other_pixels: tuple[Pair, Contrast] | None = None


def choose(among: Candidates, contrasts: Contrasts) -> Choice:
    found = contrasts.against(among.pairs, among.reference)
    order = sorted(
        (pair for pair in among.pairs if pair in found),
        key=lambda pair: found[pair].estimate.log_ratio,
    )
    ranking = {pair: found[pair] for pair in order}
    usable = [pair for pair in order if pair in among.same_pixels]
    if not usable:
        return Choice(Advice.NONE, ranking)

    rounds = [ranking[pair].estimate.rounds for pair in usable if pair != among.reference]
    undecided = bool(rounds) and max(rounds) < FIRST_LOOK
    best = usable[0] if undecided else _least_change(usable, ranking, among, contrasts)
    stays = best == among.reference and best[0] == among.baseline
    beside = contrasts.against(order, best)
    others = {pair: beside[pair] for pair in order if pair in beside and pair != best}
    ties = {
        pair: contrast
        for pair, contrast in ({} if undecided else others).items()
        if pair in among.same_pixels and contrast.verdict.word in _TIED
    }
    faster = (
        (pair, contrast)
        for pair, contrast in others.items()
        if pair in among.other_pixels and _seems_faster(contrast, contrasts.threshold)
    )
    outcome = Advice.UNDECIDED if undecided else Advice.KEEP if stays else Advice.SWITCH
    return Choice(outcome, ranking, best, ties, next(faster, None))


def _least_change(
    usable: Sequence[Pair],
    ranking: Mapping[Pair, Contrast],
    among: Candidates,
    contrasts: Contrasts,
) -> Pair:
    """Return the fastest with a verdict. Another cell must also beat the reference cell's best."""
    faster = [pair for pair in usable if ranking[pair].verdict.word == Verdict.FASTER]
    if not faster:
        return among.reference if among.reference in usable else usable[0]
    same_cell = next((pair for pair in usable if pair[0] == among.reference[0]), None)
    if same_cell is None:
        return faster[0]
    beside = contrasts.against(usable, same_cell)
    return next(
        (p for p in faster if p in beside and beside[p].verdict.word == Verdict.FASTER), same_cell
    )


def _seems_faster(contrast: Contrast, threshold: float) -> bool:
    if contrast.estimate.rounds < FIRST_LOOK:
        return contrast.estimate.ratio < 1 / (1 + threshold)
    return contrast.verdict.word == Verdict.FASTER
