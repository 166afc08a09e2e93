"""Run rounds: all cells time short blocks in turns, so that the machine's drift cancels."""

import random
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness.engines import host
from harness.measure.case_runner import A, CaseOptions, CaseRunner, R
from harness.measure.groups import split_into_groups
from harness.measure.pool import WorkerPool
from harness.measure.proving import prove, stored_proof
from harness.measure.sharing import choose_shared
from harness.measure.turns import BLOCK_SECONDS, plan_turns
from harness.measure.worker import Runtime, Worker
from harness.packages.cache import Cache
from harness.probe.protocol import BLOCK, LINE_UP, WARM, Request, Warm, Warmed
from harness.progress import Advance
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.results.run import Pair
from harness.suites import Case


class Lockstep(ExitStack):
    """Its workers serve one round after another, and end when it is closed."""

    def __init__(
        self,
        runtimes: Sequence[Runtime],
        cases: Sequence[Case],
        folders: Mapping[str, Path],
        recorder: Recorder,
        options: CaseOptions,
        cache: Cache,
    ) -> None:
        """`folders` maps the id of each case to the folder that it reads."""
        super().__init__()
        self._runtimes = {runtime.id: runtime for runtime in runtimes}
        self._cases = {case.id: case for case in cases}
        self._recorder = recorder
        self._run = recorder.run
        self._options = options
        self._cache = cache
        self._random = random.Random(self._run.plan.seed + len(self._run.rounds))
        self._runner = CaseRunner(cases, folders, recorder, options)
        self._free_bytes = host.memory_bytes()
        self._pool = self.enter_context(WorkerPool(self._cell_failed))

    def open_pairs(self) -> set[Pair]:
        """Return the pairs that have not been tried yet, and those that work and need timing."""
        return {
            (cell, case)
            for cell in self._runtimes
            for case in self._cases
            if self._is_alive(cell) and self._is_open((cell, case))
        }

    def round(self, number: int, pairs: Collection[Pair], share: float, advance: Advance) -> None:
        """Let each pair take turns for about `share` seconds. `advance` gets one for each pair."""
        cells, names = map(set, zip(*pairs, strict=True))
        cases = [case for case in self._cases.values() if case.id in names]
        runtimes = [runtime for runtime in self._runtimes.values() if runtime.id in cells]
        anchors = {self._run.against(case.id) for case in cases}
        families: dict[str, list[Case]] = {}
        for case in cases:
            families.setdefault(case.family or case.id, []).append(case)
        self._random.shuffle(runtimes)
        groups = split_into_groups(runtimes, anchors, families.values(), self._free_bytes)
        for index, group in enumerate(groups):
            self._start([runtime for runtime in group if self._is_alive(runtime.id)])
            wanted = [(r.id, case.id) for r in group for case in cases if (r.id, case.id) in pairs]
            new = [pair for pair in wanted if pair not in self._run.cases]
            self._inspect([pair for pair in new if not self._cases[pair[1]].script], advance)
            for family in families.values():
                own = [pair for pair in wanted if self._cases[pair[1]] in family]
                # A script shares no time, and one that hangs must not hold up the other cases.
                self._inspect([p for p in own if p in new and self._cases[p[1]].script], advance)
                self._time([pair for pair in own if self._is_open(pair)], (number, index), share)
                advance(len(own))

    def _is_alive(self, cell: str) -> bool:
        return cell not in self._run.cells or self._run.cells[cell]["status"] == Status.OK

    def _is_open(self, pair: Pair) -> bool:
        if not (found := self._run.cases.get(pair)):
            return True
        works = found["status"] == Status.OK
        shared = not self._options.measure_all and self._run.timed_as(pair) != pair
        return works and not found.get("untimed") and not shared

    def _cell_failed(self, cell: str, reason: str) -> None:
        self._recorder.record(
            {"event": "cell", "cell": cell, "status": Status.FAILED, "reason": reason}
        )

    def _start(self, runtimes: Sequence[Runtime]) -> None:
        """Start a worker in each cell, unless they are all running."""
        if all(runtime.id in self._pool.workers for runtime in runtimes):
            return
        self.close()
        self._pool = self.enter_context(WorkerPool(self._cell_failed))
        cases = list(self._cases.values())
        preload = list(dict.fromkeys(module for case in cases for module in _preload(case)))
        runtimes = [replace(r, proved=bool(stored_proof(r, self._cache))) for r in runtimes]
        self._pool.start(runtimes, preload, self._runner.inputs.mounts(cases), self._prove)

    def _prove(self, worker: Worker) -> None:
        cell = worker.runtime.id
        if cell not in self._run.cells:
            proved = prove(worker, self._cache)
            self._recorder.record({"event": "cell", "cell": cell, **proved})
            if proved["status"] != Status.OK:
                self._pool.dismiss(cell)

    def _inspect(self, pairs: Sequence[Pair], advance: Advance) -> None:
        """Run each pair once, and find those whose time another cell gives."""

        def inspect(worker: Worker) -> None:
            cases = [self._cases[case] for cell, case in pairs if cell == worker.runtime.id]
            self._runner.inspect(worker, cases)
            advance(len(cases))

        self._pool.ask_each(dict.fromkeys(cell for cell, _ in pairs), inspect)
        for case in () if self._options.measure_all else dict.fromkeys(case for _, case in pairs):
            for (cell, _), other in list(choose_shared(self._run, case)):
                self._recorder.record(self._runner.event(cell, case) | {"timed_in": other})

    def _time(self, pairs: Sequence[Pair], place: tuple[int, int], share: float) -> None:
        """Time the cases of one family together, so that they can be compared with each other."""
        warmed: dict[Pair, Warmed] = {}
        seed = self._random.getrandbits(32)

        def warm(worker: Worker) -> None:
            for cell, case in pairs:
                if cell == worker.runtime.id:
                    spec = self._runner.fork(worker, self._cases[case])
                    how = Warm(case=spec, seed=seed, block_seconds=BLOCK_SECONDS)
                    if reply := self._runner.ask(worker, case, WARM, how):
                        warmed[cell, case] = reply

        cells = dict.fromkeys(cell for cell, _ in pairs if self._options.timed)
        self._pool.ask_each(cells, warm)
        if warmed:
            self._take_turns(dict(sorted(warmed.items())), place, share)
        self._pool.ask_each(cells, Worker.end_children)

    def _take_turns(self, warmed: dict[Pair, Warmed], place: tuple[int, int], share: float) -> None:
        order = list(warmed)

        def ask(pair: Pair, request: Request[A, R], argument: A) -> R | None:
            if not self._is_open(pair):
                return None
            runner, case = self._runner, pair[1]
            return self._pool.ask(pair[0], lambda it: runner.ask(it, case, request, argument))

        turns = plan_turns(warmed, share, self._random.sample(host.cpus(), len(host.cpus())))
        for pair in order:
            ask(pair, LINE_UP, turns.line_ups[pair])
        for number in turns.numbers:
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
                            "parts": turns.parts,
                            **block,
                        }
                    )


def _preload(case: Case) -> tuple[str, ...]:
    """Add the modules that each fork would otherwise import on first use."""
    if not case.preload:
        return ()
    pillow = (f"PIL.{name}ImagePlugin" for name in ("Bmp", "Gif", "Ppm", "Png"))
    loader = (f"multiprocessing.{name}" for name in ("queues", "synchronize", "popen_fork"))
    return *case.preload, *pillow, *loader, f".suites.{case.suite}", ".executed"
