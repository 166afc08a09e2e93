"""Send a case's requests to a worker, and record its status and its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.measure.inputs import Inputs
from harness.measure.worker import Worker
from harness.probe.protocol import BLOB, INSPECT, CaseSpec, Failure, Request, Skip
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


class CaseRunner:
    def __init__(
        self, cases: Sequence[Case], folders: Mapping[str, Path], recorder: Recorder, timeout: float
    ) -> None:
        self.inputs = Inputs(cases, folders)
        self._recorder = recorder
        self._timeout = timeout

    def fork(self, worker: Worker, case: Case) -> CaseSpec:
        """Start the process of a case, and return the description that its first request needs."""
        worker.fork(case.id, fresh=case.script is not None)
        return self.inputs.describe(case, worker.runtime.target)

    def ask(self, worker: Worker, case: str, request: Request[A, R], argument: A) -> R | None:
        """Return the result, or record that the case has ended in this cell and return None."""
        try:
            return worker.ask(case, request, argument, self._timeout)
        except Skip as skip:
            event = _event(worker, case, Status.SKIPPED, str(skip))
        except Failure as failure:
            event = _event(worker, case, Status.FAILED, failure.reason)
            event |= {"details": failure.details, "kind": failure.kind, "module": failure.module}
        self._recorder.record(event)
        return None

    def inspect(self, worker: Worker, case: Case) -> None:
        """Record the outputs and the peak memory, from a process with no padding in its heap."""
        if case.needs_torch and worker.runtime.lacks_torch:
            skipped = _event(worker, case.id, Status.SKIPPED, "this cell has no torch")
            return self._recorder.record(skipped)
        found = self.ask(worker, case.id, INSPECT, self.fork(worker, case))
        if found and all(
            self._fetch(worker, case.id, array["sha256"])
            for stage in found["stages"]
            for array in stage["arrays"]
        ):
            event = _event(worker, case.id, Status.OK)
            event.update(found)  # type: ignore[typeddict-item]
            self._recorder.record(event)
        worker.end_children()

    def _fetch(self, worker: Worker, case: str, sha256: str) -> bool:
        if not self._recorder.has_blob(sha256) and (blob := self.ask(worker, case, BLOB, sha256)):
            self._recorder.keep_blob(sha256, blob)
        return self._recorder.has_blob(sha256)


def _event(worker: Worker, case: str, status: Status, reason: str | None = None) -> CaseEvent:
    cell = worker.runtime.id
    return {"event": "case", "cell": cell, "case": case, "status": status, "reason": reason}
