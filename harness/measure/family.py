"""Time the cases of one family together, in every cell, for one round."""

import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean

from harness.engines import host
from harness.measure.case_runner import CaseRunner
from harness.measure.handover import HandoverPipes
from harness.measure.pool import WorkerPool
from harness.measure.turns import BLOCK_SECONDS, Turns, plan_turns
from harness.measure.worker import Worker
from harness.probe.protocol import wire
from harness.probe.protocol.timing import BLOCK, LINE_UP, WARM, BlockTimes, Warm, Warmed
from harness.results.recorder import Recorder
from harness.results.run import ResultKey
from harness.suites import Case

# The workers get about this much work at a time, and longer blocks are asked for one by one.
BATCH_SECONDS, LONG_BLOCK_SECONDS = 0.7, 0.1
# A script takes turns for at least this many seconds in one process.
LEAST_SCRIPT_SHARE = 0.07


@dataclass
class FamilyTimer:
    pool: WorkerPool
    handover: HandoverPipes
    runner: CaseRunner
    recorder: Recorder
    draw: random.Random
    round_number: int
    # Which of the round's groups of cells this is.
    group_number: int

    def time(self, cases: Mapping[ResultKey, Case], share: float, script_seconds: float) -> None:
        """Start a process for each pair, let them take turns, and end them.

        A script may take up to `script_seconds` for enough calls to show a rare slow one.
        """
        warmed: dict[ResultKey, Warmed] = {}
        seed = self.draw.getrandbits(32)

        def warm(worker: Worker) -> None:
            for (cell, name), case in cases.items():
                if cell == worker.runtime.id:
                    spec = self.runner.fork(worker, case)
                    how = Warm(case=spec, seed=seed, block_seconds=BLOCK_SECONDS)
                    if reply := self.runner.ask(worker, name, WARM, how):
                        warmed[cell, name] = reply

        cells = dict.fromkeys(cell for cell, _ in cases)
        self.pool.ask_each(cells, warm)
        if warmed:
            cpus = self.draw.sample(host.cpus(), len(host.cpus()))
            is_script = any(case.script for case in cases.values())
            if is_script:
                # One interpreter in five is some percent slower for as long as it lives. So use
                # many short processes, but spend at most half of the time on starting them.
                starting = fmean(reply.get("start_seconds", 0) for reply in warmed.values())
                at_once = min(len(cells), len(cpus))
                share = min(share, max(starting / at_once, LEAST_SCRIPT_SHARE))
            seconds = script_seconds if is_script else 0
            self._take_turns(plan_turns(dict(sorted(warmed.items())), share, cpus, seconds))
        self.pool.ask_each(cells, Worker.end_children)

    def _take_turns(self, turns: Turns) -> None:
        pairs = list(turns.line_ups)
        for (cell, case), how in turns.line_ups.items():
            self.pool.ask(cell, partial(self.runner.ask, case=case, request=LINE_UP, argument=how))
        # Each turn has its own random order of the pairs.
        steps = deque(
            (number, pair)
            for number in turns.numbers
            for pair in self.draw.sample(pairs, len(pairs))
        )
        are_short = turns.serial and turns.block_seconds < LONG_BLOCK_SECONDS
        batch_size = round(BATCH_SECONDS / turns.block_seconds) if are_short else 1
        running = set(pairs)
        while True:
            if ended := {pair for pair in running if not self._is_running(pair)}:
                running -= ended
                steps = deque((number, pair) for number, pair in steps if pair in running)
            if not steps:
                return
            batch = [pair for _, pair in islice(steps, batch_size)]
            for block in self._blocks(batch, turns.line_ups[pairs[0]]["cpus"]):
                number, (cell, case) = steps.popleft()
                if block and number >= 0:
                    self.recorder.record(
                        {
                            "event": "block",
                            "cell": cell,
                            "case": case,
                            "round": self.round_number,
                            "group": self.group_number,
                            "turn": number,
                            "parts": turns.parts,
                            **block,
                        }
                    )

    def _is_running(self, pair: ResultKey) -> bool:
        return pair[0] in self.pool.workers and self.recorder.run.works(*pair)

    def _blocks(self, pairs: Sequence[ResultKey], cpus: list[int]) -> Iterator[BlockTimes | None]:
        """Run a block of each pair, in order. Without the pipes, run only that of the first."""
        if len(pairs) > 1 and self.handover.reaches(pairs):
            replies = self.handover.run(self.pool, pairs, cpus, self.runner.timeout)
            for (cell, case), reply in zip(pairs, replies, strict=False):
                if reply:
                    yield self.runner.attempt(cell, case, partial(wire.unwrap, reply))
                else:
                    yield None
        else:
            cell, case = pairs[0]
            ask = partial(self.runner.ask, case=case, request=BLOCK, argument=None)
            yield self.pool.ask(cell, ask)
