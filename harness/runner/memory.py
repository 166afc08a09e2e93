"""Read each case's memory in further processes, until the gate has its evidence."""

from harness.analysis.memory import PROCESSES_TO_PASS, needs_more_processes
from harness.gate.pairs import accepted, gated_pairs
from harness.measure.lockstep import Lockstep
from harness.progress import Progress
from harness.results.kinds import ChangeKind
from harness.results.run import Pair, Run
from harness.words import count


def read_memory(lockstep: Lockstep, run: Run, progress: Progress) -> None:
    if ChangeKind.MEMORY not in run.plan.gate:
        return
    # The pairs that have stopped giving readings.
    ended: set[Pair] = set()
    while pairs := _lacking_readings(run, ended):
        before = {pair: len(run.memory(pair).peaks) for pair in pairs}
        in_doubt = {pair for pair in pairs if before[pair] >= PROCESSES_TO_PASS}
        cases = count(len({case for _, case in pairs}), "case")
        with progress.task(f"Reading the memory of {cases} again", len(pairs)) as advance:
            lockstep.read_memory(pairs, in_doubt, advance)
        ended |= {pair for pair in pairs if len(run.memory(pair).peaks) == before[pair]}


def _lacking_readings(run: Run, ended: set[Pair]) -> set[Pair]:
    pairs: set[Pair] = set()
    for before, after in gated_pairs(run):
        if before in ended or after in ended:
            continue
        if accepted(run.plan, *after, ChangeKind.MEMORY) is not None:
            continue
        if needs_more_processes(run.memory(before), run.memory(after)):
            pairs |= {before, after}
    return pairs
