"""Let a command choose each measurement from the results so far, in workers that keep running.

A loader's template then serves all of them, so a training command starts only once.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.rounds import run_round
from harness.measure.case_runner import CaseRunner
from harness.measure.lockstep import Lockstep
from harness.measure.options import AuditOptions
from harness.packages.lock.file import Lock
from harness.probe.protocol.loaders import BriefTry
from harness.results import store
from harness.results.events import AuditEvent
from harness.results.kinds import Status
from harness.results.plan import PlannedCase
from harness.results.recorder import Recorder
from harness.results.run import ResultKey
from harness.suites import Case

NOT_NEEDED = "the answer did not need it"


class Steering:
    """Each case that it is given must be a variant of a loader that the experiment began with."""

    def __init__(self, lockstep: Lockstep, recorder: Recorder, builder: CellBuilder) -> None:
        self._lockstep, self._recorder, self._builder = lockstep, recorder, builder
        self.run = recorder.run

    def add_cells(self, built: Sequence[BuildResult], lock: Lock) -> None:
        """`lock` holds the files of all cells, the earlier ones too."""
        plan = replace(self.run.plan, cells=[*self.run.plan.cells, *(b.planned for b in built)])
        self._recorder.replan(plan, {store.LOCK: lock.text()})
        for item in built:
            if item.runtime:
                self._lockstep.add_runtime(item.runtime)
            else:
                cell, status, reason = item.cell.id, item.status, item.reason
                self._recorder.record(
                    {"event": "cell", "cell": cell, "status": status, "reason": reason}
                )

    def add_case(self, case: Case) -> None:
        """Add it to the run, or give the rounds its new parameters."""
        self._lockstep.add_case(case)
        plan = self.run.plan
        if case.id not in self.run.fingerprints:
            # Every variant of a loader has the same fingerprint.
            known = (each.fingerprint for each in plan.cases if each.family == case.family)
            fingerprint = next(known, None) or self._builder.fingerprint(case)
            planned = PlannedCase(case.id, case.family, fingerprint)
            self._recorder.replan(replace(plan, cases=[*plan.cases, planned]), {})

    def inspect(self, cells: Collection[str], case: Case) -> None:
        """Take the outputs of one of the run's cases in these cells, all at once."""
        self._lockstep.inspect([(cell, case.id) for cell in cells])

    def try_briefly(self, cell: str, case: Case) -> BriefTry | str:
        """Return one reading, or why there is none. It is not stored, so it biases no result."""
        return self._lockstep.try_briefly(cell, case)

    def audit(self, cell: str, case: Case, options: AuditOptions) -> AuditEvent:
        return self._lockstep.audit(cell, case, options)

    def round(self, pairs: Collection[ResultKey]) -> float:
        """Time these inspected pairs in lockstep. Return the seconds that it took."""
        number, progress = len(self.run.rounds), self._builder.progress
        title = f"Round {number + 1}"
        return run_round(self._lockstep, self._recorder, number, set(pairs), 0, title, progress)

    def skip_the_rest(self) -> None:
        for cell in self.run.plan.cells:
            for case in self.run.plan.cases:
                if (cell.id, case.id) not in self.run.cases:
                    event = CaseRunner.event(cell.id, case.id, Status.SKIPPED, NOT_NEEDED)
                    self._recorder.record(event)
