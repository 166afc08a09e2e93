"""Choose the rounds: a few for everything, then more for whatever has no verdict yet."""

import math
import time
from collections.abc import Sequence

from harness.analysis.gate.times import BUDGET_FACTOR, undecided_times
from harness.analysis.gate.undecided import Undecided, undecided
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.ratios import Estimate
from harness.analysis.timing.slow_calls import has_slow_calls
from harness.analysis.timing.verdicts import FIRST_LOOK
from harness.measure import machine
from harness.measure.lockstep import Lockstep
from harness.measure.options import MeasureOptions
from harness.progress import Progress
from harness.results.blocks import rounds_of
from harness.results.kinds import ChangeKind
from harness.results.recorder import Recorder
from harness.results.run import ResultKey, Run
from harness.words import count

# The default budget: the seconds for each pair that is timed, and for each that shares a time.
TIMED_SECONDS, SHARED_SECONDS = 1.6, 1.1
LEAST_SECONDS = 45
# Pairs that share a time need no rounds, so however many there are, they add no more than this.
MOST_SHARED_SECONDS = 70
# A difference this large is worth a few rounds beyond the default budget.
CLEAR_DIFFERENCE = math.log(1.18)
CLEAR_ROUNDS = 8
MOST_ROUNDS = 600
# A round's start is not timed work, so rounds grow while this many fit the budget.
PLANNED_ROUNDS = 7
# In seconds, for each case in each cell: a round's start, and the least and the most of its turns.
STARTING, LEAST_SHARE, MOST_SHARE = 0.1, 0.24, 0.72
QUICK_SHARE = 0.2


def run_rounds(
    lockstep: Lockstep,
    recorder: Recorder,
    options: MeasureOptions,
    progress: Progress,
    recommends: bool,
) -> None:
    """Run rounds until all is decided or the budget is spent. A resumed run continues its own.

    A time that the gate can neither pass nor fail gets rounds beyond the budget.
    """
    run, pairs = recorder.run, lockstep.open_pairs()
    began = time.monotonic() - sum(event["seconds"] for event in run.rounds)
    required = 1 if options.quick and options.budget is None else FIRST_LOOK
    budget = options.budget or _default_budget(run, pairs)
    fitting = budget / (PLANNED_ROUNDS * max(1, len(pairs))) - STARTING
    share = QUICK_SHARE if required < FIRST_LOOK else min(max(fitting, LEAST_SHARE), MOST_SHARE)
    first = 1 + max((n for own in run.blocks.values() for n in rounds_of(own)), default=-1)
    pair_seconds = share + STARTING

    for number in range(first, first + MOST_ROUNDS):
        pairs = lockstep.open_pairs()
        title = f"Round {number + 1}"
        if lacking := _lacking_rounds(run, pairs, required if options.timed else 0):
            pairs &= lacking
            title += f" of {required}" * (number < required)
        elif required < FIRST_LOOK:
            return
        else:
            analysis, budget = RunAnalysis(run), options.budget or _default_budget(run, pairs)
            urgent, others = undecided(analysis, recommends)
            spent = time.monotonic() - began
            limits = (budget - spent) / pair_seconds, run.plan.threshold, options.budget is None
            # What the gate or the advice rests on comes first, and has every second round alone.
            chosen = choose_pairs(urgent, *limits)
            if not chosen or (number - FIRST_LOOK) % 2:
                chosen |= choose_pairs(others, limits[0] - len(chosen), *limits[1:])
            if spent < BUDGET_FACTOR * budget:
                chosen.update(*(doubt.pairs for doubt in undecided_times(analysis)))
            pairs &= chosen
        if not pairs:
            return
        busy, start = machine.busy_share(0.1), time.monotonic()
        cells, cases = (len(set(names)) for names in zip(*pairs, strict=True))
        title += f": {count(cases, 'case')} in {count(cells, 'cell')}"
        with progress.task(title, len(pairs) + len(pairs - run.cases.keys())) as bar:
            lockstep.round(number, pairs, share, bar, _watched(run, pairs))
        seconds = time.monotonic() - start
        pair_seconds = seconds / len(pairs)
        recorder.record(
            {"event": "round", "round": number, "seconds": round(seconds, 2), "busy": busy}
        )


def choose_pairs(
    wanted: Sequence[Undecided], room: float, threshold: float, may_overrun: bool
) -> set[ResultKey]:
    """Choose the pairs for one round, where there is time left for `room` pairs in all rounds.

    Comparisons that need the fewest further rounds come first. The others wait for what is left.
    """
    chosen: set[ResultKey] = set()
    promised = 0.0
    for pairs, estimate in sorted(wanted, key=lambda it: _rounds_needed(it.estimate, threshold)):
        clear = abs(estimate.log_ratio) >= CLEAR_DIFFERENCE and estimate.rounds < CLEAR_ROUNDS
        if (promised < room and len(chosen | pairs) <= room) or (may_overrun and clear):
            promised += len(pairs - chosen) * _rounds_needed(estimate, threshold)
            chosen |= pairs
    return chosen


def _rounds_needed(estimate: Estimate, threshold: float) -> float:
    """Guess how many more rounds give a verdict: until the margin is three errors away."""
    size, margin, error = abs(estimate.log_ratio), math.log1p(threshold), estimate.error or 0
    distance = size if size > margin else max(margin - size, error)
    return max(1, estimate.rounds * ((3 * error / max(distance, 1e-9)) ** 2 - 1))


def _watched(run: Run, pairs: set[ResultKey]) -> set[str]:
    """Return the cases to watch for rare slow calls: all at first, then those with some."""
    first_rounds = FIRST_LOOK if ChangeKind.SLOWER in run.plan.gate else 1
    return {
        case
        for cell, case in pairs
        if len(rounds_of(blocks := run.blocks.get((cell, case), {}))) < first_rounds
        or has_slow_calls(blocks)
    }


def _default_budget(run: Run, timed: set[ResultKey]) -> float:
    """Return the seconds for this much work, or those of the first rounds if they took longer."""
    first_rounds = sum(event["seconds"] for event in run.rounds[:FIRST_LOOK])
    shared = sum(run.timed_as(pair) != pair for pair in run.cases)
    for_shared = min(MOST_SHARED_SECONDS, SHARED_SECONDS * shared)
    return max(LEAST_SECONDS, first_rounds, TIMED_SECONDS * len(timed) + for_shared)


def _lacking_rounds(run: Run, pairs: set[ResultKey], required: int) -> set[ResultKey]:
    """Return all pairs of each case that lacks a required round in some cell."""
    whole = {event["round"] for event in run.rounds}
    cases = {
        case
        for cell, case in pairs
        if (cell, case) not in run.cases
        or len(whole & rounds_of(run.blocks.get((cell, case), {}))) < required
    }
    return {pair for pair in pairs if pair[1] in cases}
