"""Audit the loaders of a run, so that its gate or a later `compare` can judge their findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.analysis.gate.audits import AUDITED_KINDS, errors_of, known_errors
from harness.experiment.options import ExperimentOptions
from harness.experiment.rounds import run_rounds
from harness.measure.case_runner import CaseRunner
from harness.measure.lockstep import Lockstep
from harness.measure.options import GATE_AUDIT, AuditOptions
from harness.probe.protocol.audit import Replay
from harness.probe.protocol.failures import error_signature
from harness.progress import Progress
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.suites import Case


def audit_loaders(
    lockstep: Lockstep, recorder: Recorder, cases: Sequence[Case], options: ExperimentOptions
) -> None:
    """Call this after the rounds. Without a gate, only a `run` that is not quick has audits."""
    is_gated, progress = _is_gated(recorder.run), options.builder.progress
    if not is_gated and (options.measure.quick or not options.recommends):
        return
    audits = _LoaderAudits(lockstep, recorder, progress)
    # `tune` audits its settings itself.
    loaders = [case for case in cases if case.loader and not case.params.get("searched")]
    for case in loaders:
        audits.audit(case, options.replays.get(case.id, ()))
    if is_gated and sum(map(audits.excuse_old_errors, loaders)):
        run_rounds(lockstep, recorder, options.measure, progress, options.recommends)
        # If every block meets the error, the loader has no time. The rest can still be compared.
        for case in loaders:
            audits.excuse_old_errors(case)


class _LoaderAudits:
    def __init__(self, lockstep: Lockstep, recorder: Recorder, progress: Progress) -> None:
        self._lockstep, self._recorder, self._progress = lockstep, recorder, progress
        self._run = recorder.run

    def audit(self, case: Case, replays: Sequence[Replay]) -> None:
        """Audit each judged cell, and then its reference with the errors that were seen."""
        run = self._run
        options = replace(GATE_AUDIT if _is_gated(run) else AuditOptions(), replays=replays)
        for reference, cells in self._judged_by_reference(case.id).items():
            new = [cell for cell in cells if (cell, case.id) not in run.audits]
            for cell in new:
                self._audit(cell, case, options)
            events = {cell: run.audits.get((cell, case.id)) for cell in cells}
            found = {cell: e["found"] for cell, e in events.items() if e and "found" in e}
            with_findings = {cell for cell, audited in found.items() if audited["evidence"]}
            # A former self matters only for telling whether a finding is new.
            if run.plan.upgrade and not with_findings:
                continue
            if (reference, case.id) not in run.audits or with_findings.intersection(new):
                errors = (error for audited in found.values() for error in errors_of(audited))
                seen = [error["replay"] for error in errors if "replay" in error]
                self._audit(reference, case, replace(options, replays=[*replays, *seen]))

    def excuse_old_errors(self, case: Case) -> bool:
        """Reopen a case whose timing met an error that every side has. Return whether it was.

        Its further blocks start again when they meet that error.
        """
        run, is_reopened = self._run, False
        old_errors: set[str] = set()
        for reference, cells in self._judged_by_reference(case.id).items():
            pairs = [(cell, case.id) for cell in (reference, *cells)]
            shared = set.intersection(*(known_errors(run, pair) for pair in pairs))
            if not cells or not shared:
                continue
            old_errors |= shared
            for pair in pairs:
                status, reason = run.case_status(*pair)
                if status == Status.FAILED and error_signature(reason or "") in shared:
                    self._recorder.record(CaseRunner.event(*pair))
                    is_reopened = True
        if is_reopened:
            self._lockstep.add_case(_with_old_errors(case, sorted(old_errors)))
        return is_reopened

    def _judged_by_reference(self, case: str) -> Mapping[str, list[str]]:
        run = self._run
        if run.plan.upgrade:
            return {former: [cell] for cell, former in run.plan.moved.items()}
        ran = [cell.id for cell in run.plan.cells if self._gave_batches(cell.id, case)]
        reference = run.plan.baseline if run.plan.baseline in ran else run.against(case)
        return {reference: [cell for cell in ran if cell != reference]}

    def _gave_batches(self, cell: str, case: str) -> bool:
        """That is also true of a case that failed later, on a sample that its timing met."""
        event = self._run.cases.get((cell, case))
        return bool(event and "stages" in event) and self._run.cell_status(cell).status == Status.OK

    def _audit(self, cell: str, case: Case, options: AuditOptions) -> None:
        if self._gave_batches(cell, case.id):
            with self._progress.task(f"Auditing {case.id} in {cell}"):
                self._lockstep.audit(cell, case, options)


def _with_old_errors(case: Case, errors: list[str]) -> Case:
    former = _with_old_errors(case.former, errors) if case.former else None
    return replace(case, params={**case.params, "old_errors": errors}, former=former)


def _is_gated(run: Run) -> bool:
    return any(kind in AUDITED_KINDS for kind in run.plan.gate)
