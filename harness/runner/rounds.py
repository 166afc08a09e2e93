"""Choose the rounds: a few for everything, then more for whatever has no verdict yet."""

import math
import time
from dataclasses import dataclass, field

from harness.analysis.run import RunAnalysis
from harness.analysis.timings import Timing
from harness.analysis.verdicts import FIRST_LOOK
from harness.measure import machine
from harness.measure.case_runner import CaseOptions
from harness.measure.lockstep import Lockstep
from harness.progress import Progress
from harness.results.blocks import rounds_of
from harness.results.kinds import Verdict
from harness.results.plan import Effort
from harness.results.recorder import Recorder
from harness.results.run import Pair, Run
from harness.words import count

# With no budget given, it grows with the work.
SECONDS_PER_PAIR = 1.6
LEAST_SECONDS = 45
# A difference this large is worth a few rounds beyond the default budget.
CLEAR_DIFFERENCE = math.log(1.18)
CLEAR_ROUNDS = 8
MOST_ROUNDS = 200
# Starting a round is costly, so rounds grow while this many fit the budget.
PLANNED_ROUNDS = 7
# In seconds, for each case in each cell: a round's start, and the least and the most of its turns.
STARTING, LEAST_SHARE, MOST_SHARE = 0.12, 0.24, 0.72


@dataclass(frozen=True)
class RoundOptions:
    quick: bool = False
    budget: float | None = None
    cases: CaseOptions = field(default_factory=CaseOptions)

    @property
    def stored(self) -> Effort:
        return {"quick": self.quick, "budget": self.budget, "timeout": self.cases.timeout}

    def after(self, stored: Effort) -> "RoundOptions":
        """Return the options of a resumed run: the stored ones, unless new ones were given."""
        timeout = self.cases.timeout
        if timeout == CaseOptions.timeout:
            timeout = stored.get("timeout", timeout)
        return RoundOptions(
            stored.get("quick", False), self.budget or stored.get("budget"), CaseOptions(timeout)
        )


def run_rounds(
    lockstep: Lockstep,
    recorder: Recorder,
    effort: RoundOptions,
    progress: Progress,
    recommends: bool,
) -> None:
    """A run that is resumed goes on from the rounds, and the time, that it has had."""
    run, pairs = recorder.run, lockstep.open_pairs()
    budget = effort.budget or max(LEAST_SECONDS, SECONDS_PER_PAIR * len(pairs))
    deadline = time.monotonic() + budget - sum(event["seconds"] for event in run.rounds)
    required = 1 if effort.quick and effort.budget is None else FIRST_LOOK
    fitting = budget / (PLANNED_ROUNDS * max(1, len(pairs))) - STARTING
    share = LEAST_SHARE if required < FIRST_LOOK else min(max(fitting, LEAST_SHARE), MOST_SHARE)
    first = 1 + max((n for own in run.blocks.values() for n in rounds_of(own)), default=-1)
    seconds, work = (run.rounds[-1]["seconds"] if run.rounds else 0.0), _work(pairs)

    for number in range(first, first + MOST_ROUNDS):
        pairs = lockstep.open_pairs()
        title = f"Round {number + 1}"
        if lacking := _lacking_rounds(run, pairs, required if effort.cases.timed else 0):
            pairs &= lacking
            title += f" of {required}" * (number < required)
        elif required < FIRST_LOOK:
            return
        else:
            # Start-up does not shrink with the cases: a round's time goes by the root of its work.
            most_work = work * (max(0, deadline - time.monotonic()) / max(seconds, 1e-3)) ** 2
            pairs &= _unsettled(run, pairs, most_work, effort.budget is None, recommends)
        if not pairs:
            return
        busy, start, work = machine.busy_share(0.1), time.monotonic(), _work(pairs)
        cells, cases = (len(set(names)) for names in zip(*pairs, strict=True))
        with progress.task(
            f"{title}: {count(cases, 'case')} in {count(cells, 'cell')}", work
        ) as bar:
            lockstep.round(number, pairs, share, bar)
        seconds = time.monotonic() - start
        recorder.record(
            {"event": "round", "round": number, "seconds": round(seconds, 2), "busy": busy}
        )


def _lacking_rounds(run: Run, pairs: set[Pair], required: int) -> set[Pair]:
    """Every cell of each case that some cell has not yet had often enough."""
    whole = {event["round"] for event in run.rounds}
    cases = {
        case
        for cell, case in pairs
        if (cell, case) not in run.cases
        or len(whole & rounds_of(run.blocks.get((cell, case), {}))) < required
    }
    return {pair for pair in pairs if pair[1] in cases}


def _unsettled(
    run: Run, pairs: set[Pair], most_work: float, may_overrun: bool, recommends: bool
) -> set[Pair]:
    """What has no verdict, if there is time for it. An upgrade's comparisons come first."""
    analysis = RunAnalysis(run)
    for timed in (analysis.upgrade_timed, analysis.timed):
        unsettled = {
            pair: timing
            for pair, timing in timed.items()
            if pair in pairs and timing.verdict.word == Verdict.INCONCLUSIVE
        }
        if _work(_with_references(unsettled)) > most_work:
            unsettled = {p: t for p, t in unsettled.items() if may_overrun and _is_clear(t)}
        if unsettled:
            return _with_references(unsettled)
    pipelines = _unsettled_pipelines(analysis) & pairs if recommends else set()
    return pipelines if _work(pipelines) <= most_work else set()


def _unsettled_pipelines(analysis: RunAnalysis) -> set[Pair]:
    """The baseline's own, against the first of their family. The recommendation rests on them."""
    found: set[Pair] = set()
    for firsts in analysis.first_pipelines.values():
        for pair, first in firsts.items():
            if pair[0] == analysis.run.plan.baseline:
                contrast = analysis.contrasts.against([pair], first).get(pair)
                if contrast and contrast.verdict.word == Verdict.INCONCLUSIVE:
                    found |= {pair, first}
    return found


def _work(pairs: set[Pair]) -> int:
    return len(pairs) + len({cell for cell, _ in pairs})


def _with_references(chosen: dict[Pair, Timing]) -> set[Pair]:
    return {*chosen, *((timing.against, case) for (_, case), timing in chosen.items())}


def _is_clear(timing: Timing) -> bool:
    size = abs(timing.estimate.log_ratio) if timing.estimate else 0
    return size >= CLEAR_DIFFERENCE and timing.rounds < CLEAR_ROUNDS
