"""Compute the time, ratio and verdict of every case in every cell of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness.analysis import ratios
from harness.analysis.drift import steady_blocks
from harness.analysis.ratios import Estimate
from harness.analysis.verdicts import Decision, decide
from harness.results.blocks import Blocks, rounds_of
from harness.results.kinds import Verdict
from harness.results.run import Pair, Run


@dataclass(frozen=True)
class Timing:
    against: str
    clock: str
    seconds: float
    rounds: int
    # None for the cell that the others are compared with, and for one never measured beside it.
    estimate: Estimate | None = None
    verdict: Decision = field(default_factory=Decision)


def timings(
    run: Run, threshold: float | None = None, steady: Mapping[Pair, Blocks] | None = None
) -> dict[Pair, Timing]:
    """Compare each timed case in each cell with the baseline."""
    steady = steady or steady_blocks(run)
    found = {
        (cell, case.id): timing
        for case in run.plan.cases
        for cell, timing in _of_case(run, case.id, steady).items()
    }
    return _judged(found, threshold or run.plan.threshold)


def upgrade_timings(
    run: Run, threshold: float | None = None, steady: Mapping[Pair, Blocks] | None = None
) -> dict[Pair, Timing]:
    """Compare each cell that moved with its former self. The former self gets a timing too."""
    if not run.plan.formers:
        return {}
    steady = steady or steady_blocks(run)
    found = {}
    for case in (case.id for case in run.plan.cases):
        working = run.cells_with(case, formers=True)
        blocks = {cell: own for cell in working if (own := steady.get((cell, case)))}
        clock = ratios.choose_clock(blocks.values())
        moved = {cell: former for cell, former in run.plan.moved.items() if former in blocks}
        estimates = ratios.estimate(
            {c: ratios.pair(blocks.get(c, {}), blocks[f], clock) for c, f in moved.items()}
        )
        for cell, former in moved.items():
            seconds = ratios.seconds(blocks[former], clock) or 0.0
            rounds = len(rounds_of(blocks[former]))
            found[former, case] = Timing(
                former, clock, seconds, rounds, None, Decision(Verdict.SAME)
            )
            if estimate := estimates.get(cell):
                now = seconds * estimate.ratio
                found[cell, case] = Timing(former, clock, now, estimate.rounds, estimate)
    return _judged(found, threshold or run.plan.threshold)


def _judged(found: dict[Pair, Timing], threshold: float) -> dict[Pair, Timing]:
    estimates = {key: timing.estimate for key, timing in found.items() if timing.estimate}
    for key, verdict in decide(estimates, threshold).items():
        found[key] = replace(found[key], verdict=verdict)
    return found


def _of_case(run: Run, case: str, steady: Mapping[Pair, Blocks]) -> dict[str, Timing]:
    against = run.against(case)
    blocks = {cell: own for cell in run.cells_with(case) if (own := steady.get((cell, case)))}
    clock = ratios.choose_clock(blocks.values())
    reference = blocks.get(against, {})
    estimates = ratios.estimate(
        {
            cell: ratios.pair(own, reference, clock)
            for cell, own in blocks.items()
            if cell != against
        }
    )
    reference_seconds = ratios.seconds(reference, clock) or 0.0
    found = {}
    for cell, own in blocks.items():
        if estimate := estimates.get(cell):
            # Cells are measured in different rounds, so their own times would include drift.
            seconds = reference_seconds * estimate.ratio
            found[cell] = Timing(against, clock, seconds, estimate.rounds, estimate)
        else:
            rounds = len(rounds_of(own))
            verdict = Decision(Verdict.SAME if cell == against else None)
            seconds = ratios.seconds(own, clock) or 0.0
            found[cell] = Timing(against, clock, seconds, rounds, None, verdict)
    return found
