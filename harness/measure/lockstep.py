"""Run one round: all cells time short blocks in turns, so that the machine's drift cancels."""

import random
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness.engines import host
from harness.measure.case_runner import A, CaseOptions, CaseRunner, R
from harness.measure.groups import split_into_groups
from harness.measure.pool import WorkerPool
from harness.measure.proving import prove
from harness.measure.worker import Runtime, Worker
from harness.probe.protocol import BLOCK, LINE_UP, WARM, LineUp, Request, Warm, Warmed
from harness.progress import Advance
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.results.run import Pair
from harness.suites import Case

# A busy neighbour changes the machine's speed within some 50 ms. Blocks must be much shorter.
BLOCK_SECONDS = 0.005
# Resuming, asking, laying out the heap and freezing.
_AROUND_A_BLOCK = 0.003
FEWEST_TURNS = 6


class Lockstep:
    def __init__(
        self,
        runtimes: Sequence[Runtime],
        cases: Sequence[Case],
        folders: Mapping[str, Path],
        recorder: Recorder,
        options: CaseOptions,
    ) -> None:
        """`folders` maps the id of each case to the folder that it reads."""
        self._runtimes = {runtime.id: runtime for runtime in runtimes}
        self._cases = {case.id: case for case in cases}
        self._recorder = recorder
        self._run = recorder.run
        self._timed = options.timed
        self._random = random.Random(self._run.plan.seed + len(self._run.rounds))
        self._runner = CaseRunner(cases, folders, recorder, options.timeout)

    def open_pairs(self) -> set[Pair]:
        """Return the pairs that have not been tried yet, and those that work and can be timed."""
        return {
            (cell, case)
            for cell in self._runtimes
            for case in self._cases
            if self._is_alive(cell) and self._is_open(cell, case)
        }

    def round(self, number: int, pairs: Collection[Pair], share: float, advance: Advance) -> None:
        """Each pair takes turns for about `share` seconds.

        `advance` gets one for each cell that starts, and one for each pair that is done.
        """
        self._share = share
        cases = [case for case in self._cases.values() if any(case.id == c for _, c in pairs)]
        runtimes = [s for s in self._runtimes.values() if any(s.id == c for c, _ in pairs)]
        anchors = {self._run.against(case.id) for case in cases}
        families: dict[str, list[Case]] = {}
        for case in cases:
            families.setdefault(case.family or case.id, []).append(case)
        self._random.shuffle(runtimes)
        groups = split_into_groups(runtimes, anchors, families.values(), host.memory_bytes())
        mounts = self._runner.inputs.mounts(cases)
        preload = list(dict.fromkeys(module for case in cases for module in case.preload))
        for index, group in enumerate(groups):
            with WorkerPool(self._cell_failed) as pool:
                alive = [s for s in group if self._is_alive(s.id)]
                pool.start(alive, preload, mounts, partial(self._prove, pool, advance))
                for family in families.values():
                    wanted = [(s.id, c.id) for s in alive for c in family if (s.id, c.id) in pairs]
                    self._measure(pool, wanted, (number, index))
                    advance(len(wanted))

    def _is_alive(self, cell: str) -> bool:
        return cell not in self._run.cells or self._run.cells[cell]["status"] == Status.OK

    def _is_open(self, cell: str, case: str) -> bool:
        found = self._run.cases.get((cell, case))
        return not found or (found["status"] == Status.OK and not found.get("untimed"))

    def _cell_failed(self, cell: str, reason: str) -> None:
        self._recorder.record(
            {"event": "cell", "cell": cell, "status": Status.FAILED, "reason": reason}
        )

    def _prove(self, pool: WorkerPool, advance: Advance, worker: Worker) -> None:
        cell = worker.runtime.id
        if cell not in self._run.cells:
            proved = prove(worker)
            self._recorder.record({"event": "cell", "cell": cell, **proved})
            if proved["status"] != Status.OK:
                pool.dismiss(cell)
        advance(1)

    def _measure(self, pool: WorkerPool, pairs: Sequence[Pair], place: tuple[int, int]) -> None:
        """Time the cases of one family together, so that they can be compared with each other."""
        warmed: dict[Pair, Warmed] = {}
        seed = self._random.getrandbits(32)

        def prepare(worker: Worker) -> None:
            own = [pair for pair in pairs if pair[0] == worker.runtime.id]
            for pair in own:
                if pair not in self._run.cases:
                    self._runner.inspect(worker, self._cases[pair[1]])
            for pair in own if self._timed else ():
                if self._is_open(*pair):
                    case = self._runner.fork(worker, self._cases[pair[1]])
                    warm = Warm(case=case, seed=seed, block_seconds=BLOCK_SECONDS)
                    if reply := self._runner.ask(worker, pair[1], WARM, warm):
                        warmed[pair] = reply

        cells = list(dict.fromkeys(cell for cell, _ in pairs))
        pool.ask_each(cells, prepare)
        if warmed:
            self._take_turns(pool, dict(sorted(warmed.items())), place)
        pool.ask_each(cells, Worker.end_children)

    def _take_turns(
        self, pool: WorkerPool, warmed: dict[Pair, Warmed], place: tuple[int, int]
    ) -> None:
        def ask(pair: Pair, request: Request[A, R], argument: A) -> R | None:
            if not self._is_open(*pair):
                return None
            return pool.ask(pair[0], lambda it: self._runner.ask(it, pair[1], request, argument))

        cpus = host.cpus()
        if all(reply["serial"] for reply in warmed.values()):
            cpus = [self._random.choice(cpus)]
        for pair in warmed:
            calls = (r.get("call_seconds", 0) for (_, case), r in warmed.items() if case == pair[1])
            ask(pair, LINE_UP, LineUp(cpus=cpus, fastest=min(calls)))

        dropped = max(reply.get("dropped_blocks", 0) for reply in warmed.values())
        order = list(warmed)
        for number in range(-dropped, self._count_turns(warmed.values())):
            self._random.shuffle(order)
            for cell, case in order:
                if (block := ask((cell, case), BLOCK, None)) and number >= 0:
                    self._recorder.record(
                        {
                            "event": "block",
                            "cell": cell,
                            "case": case,
                            "round": place[0],
                            "group": place[1],
                            "turn": number,
                            **block,
                        }
                    )

    def _count_turns(self, warmed: Collection[Warmed]) -> int:
        longest = max(BLOCK_SECONDS, *(reply.get("pass_seconds", 0) for reply in warmed))
        # An even number, since two blocks share each layout of the heap.
        fitting = max(FEWEST_TURNS, 2 * round(self._share / (longest + _AROUND_A_BLOCK) / 2))
        return max(int(reply.get("blocks", fitting)) for reply in warmed)
