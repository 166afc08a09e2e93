"""Send a case's requests to a worker, and record its status and its outputs."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.measure.inputs import Inputs
from harness.measure.sharing import code_digest, may_share
from harness.measure.worker import START_SECONDS, Worker
from harness.probe.protocol import (
    BLOB,
    IDENTIFY,
    INSPECT,
    TRACE,
    CaseSpec,
    Executed,
    Failure,
    Identify,
    Request,
    Skip,
)
from harness.results.events import CaseEvent
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.suites import Case

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class CaseOptions:
    timeout: float = 60
    # Without timing, each case runs once, for its status, its outputs and its peak memory.
    timed: bool = True
    # Time a case even where another cell runs identical code.
    measure_all: bool = False


class CaseRunner:
    def __init__(
        self,
        cases: Sequence[Case],
        folders: Mapping[str, Path],
        recorder: Recorder,
        options: CaseOptions,
    ) -> None:
        self.inputs = Inputs(cases, folders)
        self._recorder = recorder
        self._options = options

    def fork(self, worker: Worker, case: Case) -> CaseSpec:
        """Start the process of a case, and return the description that its first request needs."""
        worker.fork(case.id, fresh=case.script is not None)
        return self.inputs.describe(case, worker.runtime.target)

    def ask(self, worker: Worker, case: str, request: Request[A, R], argument: A) -> R | None:
        """Return the result, or record that the case has ended in this cell and return None."""
        try:
            return worker.ask(case, request, argument, self._options.timeout)
        except Skip as skip:
            event = self.event(worker.runtime.id, case, Status.SKIPPED, str(skip))
        except Failure as failure:
            event = self.event(worker.runtime.id, case, Status.FAILED, failure.reason)
            event |= {"details": failure.details, "kind": failure.kind, "module": failure.module}
        self._recorder.record(event)
        return None

    def inspect(self, worker: Worker, cases: Sequence[Case]) -> None:
        """Record each case's outputs, its peak memory and the code that it executes."""
        traces = {}
        for case in cases:
            if self._record_outputs(worker, case) and self._options.timed:
                # A case whose trace fails is timed, and a real fault shows again there.
                with contextlib.suppress(Failure, Skip):
                    traces[case.id] = case, worker.ask(case.id, TRACE, None, self._options.timeout)
            worker.end_children()
        if traces:
            with contextlib.suppress(Failure):
                self._record_code(worker, list(traces.values()))
            worker.end_children()

    @staticmethod
    def event(
        cell: str, case: str, status: Status = Status.OK, reason: str | None = None
    ) -> CaseEvent:
        return {"event": "case", "cell": cell, "case": case, "status": status, "reason": reason}

    def _record_outputs(self, worker: Worker, case: Case) -> bool:
        """Run the case in a process with no padding in its heap. Tell whether it can be timed."""
        cell = worker.runtime.id
        if case.needs_torch and worker.runtime.lacks_torch:
            self._recorder.record(
                self.event(cell, case.id, Status.SKIPPED, "this cell has no torch")
            )
            return False
        found = self.ask(worker, case.id, INSPECT, self.fork(worker, case))
        arrays = [array for stage in found["stages"] for array in stage["arrays"]] if found else []
        if not found or not all(self._fetch(worker, case.id, array["sha256"]) for array in arrays):
            return False
        self._recorder.record({**self.event(cell, case.id), **found})
        return not found.get("untimed")

    def _record_code(self, worker: Worker, traces: Sequence[tuple[Case, Executed]]) -> None:
        runtime, run = worker.runtime, self._recorder.run
        alone = len(run.plan.cells + run.plan.formers) == 1
        shared = {c.id: own for c, own in traces if not alone and may_share(runtime, c, own)}
        how = Identify(
            files=sorted({path for _, own in traces for path in own["files"]}),
            hashed=sorted({path for own in shared.values() for path in own["files"]}),
        )
        worker.fork("identify")
        known = worker.ask("identify", IDENTIFY, how, START_SECONDS)
        for case, executed in traces:
            files = {path: known[path] for path in executed["files"]}
            ran = sorted({name for file in files.values() for name in file["packages"]})
            code = code_digest(run, runtime, case.id, files) if case.id in shared else None
            self._recorder.record(self.event(runtime.id, case.id) | {"ran": ran, "code": code})

    def _fetch(self, worker: Worker, case: str, sha256: str) -> bool:
        if not self._recorder.has_blob(sha256) and (blob := self.ask(worker, case, BLOB, sha256)):
            self._recorder.keep_blob(sha256, blob)
        return self._recorder.has_blob(sha256)
