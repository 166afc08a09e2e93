"""Read each case's memory in further processes, until the gate has its evidence."""

from collections.abc import Collection

from harness.analysis.gate.audits import begins_to_grow
from harness.analysis.gate.memory import PROCESSES_TO_PASS, needs_more_processes
from harness.analysis.gate.pairs import accepted, gated_pairs
from harness.measure.lockstep import Lockstep
from harness.progress import Progress
from harness.results.kinds import ChangeKind
from harness.results.run import ResultKey, Run
from harness.words import count


def read_memory(
    lockstep: Lockstep, run: Run, unsteady: Collection[str], progress: Progress
) -> None:
    """The cases in `unsteady` are read in a few processes even if no gate judges their memory."""
    # The pairs that have stopped giving readings.
    ended: set[ResultKey] = set()
    while pairs := _lacking_readings(run, unsteady, ended):
        before = {pair: len(run.memory(pair).peaks) for pair in pairs}
        in_doubt = {pair for pair in pairs if before[pair] >= PROCESSES_TO_PASS}
        cases = count(len({case for _, case in pairs}), "case")
        with progress.task(f"Reading the memory of {cases} again", len(pairs)) as advance:
            lockstep.read_memory(pairs, in_doubt, advance)
        ended |= {pair for pair in pairs if len(run.memory(pair).peaks) == before[pair]}


def _lacking_readings(run: Run, unsteady: Collection[str], ended: set[ResultKey]) -> set[ResultKey]:
    is_gated = ChangeKind.MEMORY in run.plan.gate
    # A merge may compare any cell of this shard with a cell of another.
    reads_all = is_gated and run.plan.shard is not None and not run.plan.upgrade
    pairs = set()
    for cell, case in run.cases.keys() - ended:
        readings = len(run.memory((cell, case)).peaks)
        if (reads_all or case in unsteady) and 0 < readings < PROCESSES_TO_PASS:
            pairs.add((cell, case))
    if not is_gated:
        return pairs
    for before, after in gated_pairs(run):
        if before in ended or after in ended:
            continue
        if accepted(run.plan, *after, ChangeKind.MEMORY) is not None:
            continue
        if begins_to_grow(run, after[0], *before):
            continue
        if needs_more_processes(run.memory(before), run.memory(after)):
            pairs |= {before, after}
    return pairs
