"""One round: fresh workers in all cells, then blocks in turns, so that drift cancels."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from harness.engines import host
from harness.matrix.cases import Case
from harness.measure.groups import split_into_groups
from harness.measure.inputs import Inputs
from harness.measure.pool import WorkerPool
from harness.measure.proving import prove
from harness.measure.worker import Runtime, Worker
from harness.probe import protocol
from harness.probe.protocol import Failure, Request, Skip, Warmed
from harness.progress import Advance
from harness.results.recorder import Recorder
from harness.results.run import FAILED, OK, SKIPPED, Pair

A = TypeVar("A")
R = TypeVar("R")

# A busy neighbour changes the machine's speed within some 50 ms. Blocks must be much shorter.
BLOCK_SECONDS = 0.005
# Thawing, asking, laying out the heap and freezing.
_AROUND_A_BLOCK = 0.003
FEWEST_TURNS = 6


@dataclass(frozen=True)
class CaseOptions:
    timeout: float = 60
    # Without timing, each case runs once, for its status, its outputs and its peak memory.
    timed: bool = True


class Lockstep:
    def __init__(
        self,
        runtimes: Sequence[Runtime],
        cases: Sequence[Case],
        folders: Mapping[str, Path],
        recorder: Recorder,
        pace: CaseOptions,
    ) -> None:
        """`folders` has, by case, the one that it reads."""
        self._runtimes = {runtime.id: runtime for runtime in runtimes}
        self._cases = {case.id: case for case in cases}
        self._recorder = recorder
        self._run = recorder.run
        self._pace = pace
        self._random = random.Random(self._run.plan.seed + len(self._run.rounds))
        self._inputs = Inputs(cases, folders)

    def open_pairs(self) -> set[Pair]:
        """What has not been tried yet, and what works and can be timed."""
        return {
            (cell, case)
            for cell in self._runtimes
            for case in self._cases
            if self._run.cells.get(cell, {"status": OK})["status"] == OK
            and self._is_open(cell, case)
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
        mounts = self._inputs.mounts(cases)
        for index, group in enumerate(groups):
            with WorkerPool(self._cell_failed) as pool:
                alive = [s for s in group if self._run.cells.get(s.id, {}).get("status", OK) == OK]
                pool.start(alive, _preload(cases), mounts, partial(self._prove, pool, advance))
                for family in families.values():
                    wanted = [(s.id, c.id) for s in alive for c in family if (s.id, c.id) in pairs]
                    self._measure(pool, wanted, {"round": number, "group": index})
                    advance(len(wanted))

    def _is_open(self, cell: str, case: str) -> bool:
        found = self._run.cases.get((cell, case), {"status": OK})
        return found["status"] == OK and not found.get("untimed")

    def _cell_failed(self, cell: str, reason: str) -> None:
        self._recorder.record("cell", cell=cell, status=FAILED, reason=reason)

    def _prove(self, pool: WorkerPool, advance: Advance, worker: Worker) -> None:
        cell = worker.runtime.id
        if cell not in self._run.cells:
            proved = prove(worker)
            self._recorder.record("cell", cell=cell, **proved)
            if proved["status"] != OK:
                pool.dismiss(cell)
        advance(1)

    def _measure(self, pool: WorkerPool, pairs: Sequence[Pair], place: Mapping[str, int]) -> None:
        """The cases of a family take their turns together, so they too can be compared."""
        warmed: dict[Pair, Warmed] = {}
        seed = self._random.getrandbits(32)

        def prepare(worker: Worker) -> None:
            own = [pair for pair in pairs if pair[0] == worker.runtime.id]
            for pair in own:
                if pair not in self._run.cases:
                    self._inspect(worker, self._cases[pair[1]])
            for pair in own if self._pace.timed else ():
                if self._is_open(*pair):
                    case = self._fork(worker, self._cases[pair[1]])
                    warm = protocol.Warm(case=case, seed=seed, block_seconds=BLOCK_SECONDS)
                    if reply := self._ask(worker, pair[1], protocol.WARM, warm):
                        warmed[pair] = reply

        cells = list(dict.fromkeys(cell for cell, _ in pairs))
        pool.ask_each(cells, prepare)
        if warmed:
            self._take_turns(pool, dict(sorted(warmed.items())), place)
        pool.ask_each(cells, Worker.end_children)

    def _inspect(self, worker: Worker, case: Case) -> None:
        """Outputs and peak memory come from a process of their own, with no padding in its heap."""
        pair = {"cell": worker.runtime.id, "case": case.id}
        if case.needs_torch and worker.runtime.lacks_torch:
            return self._recorder.record(
                "case", **pair, status=SKIPPED, reason="this cell has no torch"
            )
        found = self._ask(worker, case.id, protocol.INSPECT, self._fork(worker, case))
        for stage in found["stages"] if found else ():
            for sha256 in (array["sha256"] for array in stage["arrays"]):
                if found and not self._recorder.has_blob(sha256):
                    if blob := self._ask(worker, case.id, protocol.BLOB, sha256):
                        self._recorder.keep_blob(sha256, blob)
                    else:
                        found = None
        if found:
            self._recorder.record("case", **pair, status=OK, **found)
        worker.end_children()

    def _take_turns(
        self, pool: WorkerPool, warmed: dict[Pair, Warmed], place: Mapping[str, int]
    ) -> None:
        def ask(pair: Pair, request: Request[A, R], argument: A) -> R | None:
            if not self._is_open(*pair):
                return None
            return pool.ask(pair[0], lambda worker: self._ask(worker, pair[1], request, argument))

        cpus = host.cpus()
        if all(reply["serial"] for reply in warmed.values()):
            cpus = [self._random.choice(cpus)]
        for pair in warmed:
            calls = (r.get("call_seconds", 0) for (_, case), r in warmed.items() if case == pair[1])
            ask(pair, protocol.LINE_UP, protocol.LineUp(cpus=cpus, fastest=min(calls)))

        dropped = max(reply.get("dropped_blocks", 0) for reply in warmed.values())
        order = list(warmed)
        for number in range(-dropped, self._count_turns(warmed.values())):
            self._random.shuffle(order)
            for cell, case in order:
                if (block := ask((cell, case), protocol.BLOCK, None)) and number >= 0:
                    self._recorder.record(
                        "block", cell=cell, case=case, **place, turn=number, **block
                    )

    def _count_turns(self, warmed: Collection[Warmed]) -> int:
        longest = max(BLOCK_SECONDS, *(reply.get("pass_seconds", 0) for reply in warmed))
        # An even number, since two blocks share each layout of the heap.
        fitting = max(FEWEST_TURNS, 2 * round(self._share / (longest + _AROUND_A_BLOCK) / 2))
        return max(int(reply.get("blocks", fitting)) for reply in warmed)

    def _fork(self, worker: Worker, case: Case) -> protocol.CaseSpec:
        worker.fork(case.id, fresh=case.suite == "script")
        return self._inputs.describe(case, worker.runtime.target)  # type: ignore[return-value]

    def _ask(self, worker: Worker, case: str, request: Request[A, R], argument: A) -> R | None:
        """Return the result, or record that the case has ended in this cell and return None."""
        record = partial(self._recorder.record, "case", cell=worker.runtime.id, case=case)
        try:
            return worker.ask(case, request, argument, self._pace.timeout)
        except Skip as skip:
            record(status=SKIPPED, reason=str(skip), details=None)
        except Failure as failure:
            known = {"kind": failure.kind, "module": failure.module}
            record(status=FAILED, reason=failure.reason, details=failure.details, **known)
        return None


def _preload(cases: Sequence[Case]) -> list[str]:
    """What a worker imports once, so that no fork has to. Scripts start afresh, and need none."""
    modules = (
        ["PIL.Image", "PIL.JpegImagePlugin"] if any(c.suite != "script" for c in cases) else []
    )
    if any(case.needs_torch for case in cases):
        modules += ["torch", "torchvision", "torchvision.transforms.v2"]
    if any(case.params.get("reader") == "webdataset" for case in cases):
        modules.append("webdataset")
    return modules
