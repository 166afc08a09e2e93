"""Compute the time, ratio and verdict of every case in every cell of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from harness.analysis.timing import ratios
from harness.analysis.timing.drift import steady_blocks
from harness.analysis.timing.ratios import Estimate
from harness.analysis.timing.verdicts import Decision, decide
from harness.results.blocks import Blocks, rounds_of
from harness.results.kinds import Verdict
from harness.results.run import ResultKey, Run


@dataclass(frozen=True)
class Timing:
    against: str
    clock: str
    seconds: float
    rounds: int
    # The cell whose blocks give this time. It is another one if both ran identical code.
    timed_in: str
    # None for the cell that the others are compared with, and for one never measured beside it.
    estimate: Estimate | None = None
    verdict: Decision = field(default_factory=Decision)


# A timed pair, and the timed pair that it is compared with.
_Measured = tuple[ResultKey, ResultKey]


def timings(
    run: Run, threshold: float | None = None, steady: Mapping[ResultKey, Blocks] | None = None
) -> dict[ResultKey, Timing]:
    """Compare each timed case in each cell with the baseline."""
    against = {
        case.id: dict.fromkeys(run.cells_with(case.id), run.against(case.id))
        for case in run.plan.cases
    }
    return _compare(run, against, threshold, steady or steady_blocks(run))


def upgrade_timings(
    run: Run, threshold: float | None = None, steady: Mapping[ResultKey, Blocks] | None = None
) -> dict[ResultKey, Timing]:
    """Compare each cell that moved with its former self. The former self gets a timing too."""
    if not run.plan.formers:
        return {}
    against = {
        case.id: {
            name: former
            for cell, former in run.plan.moved.items()
            for name in (former, cell)
            if run.works(former, case.id) and run.works(name, case.id)
        }
        for case in run.plan.cases
    }
    return _compare(run, against, threshold, steady or steady_blocks(run))


def _compare(
    run: Run,
    against: Mapping[str, Mapping[str, str]],
    threshold: float | None,
    steady: Mapping[ResultKey, Blocks],
) -> dict[ResultKey, Timing]:
    """Compare each cell of each case with the cell that `against` gives.

    Cells that share a measurement count once, in the variance and in the error rate.
    """
    found: dict[ResultKey, Timing] = {}
    measured: dict[ResultKey, _Measured] = {}
    estimates: dict[_Measured, Estimate] = {}
    for case, others in against.items():
        own = {
            cell: (timed, run.timed_as((other, case)))
            for cell, other in others.items()
            if steady.get(timed := run.timed_as((cell, case)))
        }
        clock = ratios.choose_clock(steady[timed] for timed, _ in own.values())
        estimates |= ratios.estimate(
            {
                (timed, other): ratios.pair(steady[timed], steady.get(other, {}), clock)
                for timed, other in dict.fromkeys(own.values())
                if timed != other
            }
        )
        typical = cache(partial(_seconds, steady, clock))
        for cell, (timed, other) in own.items():
            measured[cell, case] = timed, other
            if estimate := estimates.get((timed, other)):
                # Cells are measured in different rounds, so their own times would include drift.
                seconds, rounds = typical(other) * estimate.ratio, estimate.rounds
            else:
                seconds, rounds = typical(timed), len(rounds_of(steady[timed]))
            verdict = Decision(Verdict.SAME if timed == other else None)
            timing = Timing(others[cell], clock, seconds, rounds, timed[0], estimate, verdict)
            found[cell, case] = timing
    verdicts = decide(estimates, threshold or run.plan.threshold)
    return {
        pair: replace(timing, verdict=verdicts[measured[pair]]) if timing.estimate else timing
        for pair, timing in found.items()
    }


def _seconds(steady: Mapping[ResultKey, Blocks], clock: str, pair: ResultKey) -> float:
    return ratios.seconds(steady[pair], clock) or 0.0
