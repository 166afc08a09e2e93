"""Search for a finding of a loader's audit, which its first batches do not show."""

from dataclasses import replace

from harness.analysis.audit.added import added_evidence
from harness.analysis.audit.findings import LoaderFinding, describe_evidence
from harness.analysis.gate.audits import change_kind, errors_of
from harness.measure.options import GATE_AUDIT
from harness.probe.protocol.audit import Evidence, Replay
from harness.search.judges import ErrorJudge, Judge
from harness.search.results import ChangeSize, Measured, SearchKind
from harness.search.trials import Setup, SetupPair, Trial, TrialRunner
from harness.suites import Case


class FindingJudge(Judge):
    """Compares the findings of one kind of search. Errors are for the ErrorJudge."""

    def __init__(self, trials: TrialRunner, case: Case, kind: SearchKind) -> None:
        super().__init__(trials, case)
        self.kind = kind
        trials.audit_with(case, GATE_AUDIT)

    def position(self, start: Setup, middle: Setup, end: Setup) -> float | None:
        if self.why_untestable(middle):
            return None
        if not self.differ(start, middle):
            return 0
        return 0.5 if self.differ(middle, end) else 1

    def _differ(self, first: Trial, second: Trial) -> bool:
        return bool(self._added(first, second) or self._added(second, first))

    def _is_loss(self, first: Setup, second: Setup) -> bool:
        return bool(self._added(self.trial(first), self.trial(second)))

    def _measured(self, setup: Setup) -> Measured:
        audited = self.trial(setup).audited
        return {"findings": self._described(setup, audited["evidence"])} if audited else {}

    def _size(self, first: Setup, second: Setup) -> ChangeSize:
        before, after = self.trial(first), self.trial(second)
        return {
            "added_findings": self._described(second, self._added(before, after)),
            "removed_findings": self._described(first, self._added(after, before)),
        }

    def _added(self, first: Trial, second: Trial) -> list[Evidence]:
        if not first.audited or not second.audited:
            return []
        return list(filter(self._is_sought, added_evidence(first.audited, second.audited)))

    def _is_sought(self, evidence: Evidence) -> bool:
        return SearchKind.of(change_kind(evidence["kind"])) == self.kind

    def _described(self, setup: Setup, found: list[Evidence]) -> list[LoaderFinding]:
        audited = self.trial(setup).audited
        return [describe_evidence(e, audited) for e in found if audited and self._is_sought(e)]


def replay_in_trials(judge: Judge, replay: Replay | None, failing: Setup) -> None:
    """Let each trial replay an error. If it does not come again there, each gets a whole audit."""
    trials, case = judge.trials, judge.case
    if replay:
        trials.audit_with(case, replace(GATE_AUDIT, seconds=0, replays=[replay]))
        if judge.fails(failing):
            return
    trials.audit_with(case, replace(GATE_AUDIT, replays=[replay] if replay else []))


def with_audits(judge: Judge, ends: SetupPair) -> Judge:
    """Audit a loader at both ends. If that tells them apart, return a judge that does so too."""
    trials, case = judge.trials, judge.case
    if not case.loader or judge.kind == SearchKind.TIME:
        return judge
    trials.audit_with(case, None)
    trials.run(ends, [case])
    if any(map(judge.why_untestable, ends)) or any(map(judge.fails, ends)):
        return judge
    # A loader's peak is unsteady, so a finding is the better evidence there.
    if judge.kind == SearchKind.OUTPUT and judge.differ(*ends):
        return judge
    auditor = FindingJudge(trials, case, judge.kind)
    trials.run(ends, [case])
    # An end that could not be audited leaves the search inconclusive.
    if any(map(auditor.why_untestable, ends)):
        return auditor
    if judge.kind == SearchKind.ERROR:
        if _tells_apart(ErrorJudge(trials, case), ends):
            return judge
    elif auditor.differ(*ends):
        return auditor
    trials.audit_with(case, None)
    return judge


def _tells_apart(judge: ErrorJudge, ends: SetupPair) -> bool:
    """Replay each error of the ends' audits in both, until one is not the same in both."""
    audits = [(end, judge.trial(end).audited) for end in reversed(ends)]
    for end, audited in audits:
        for error in errors_of(audited) if audited else ():
            replay_in_trials(judge, error.get("replay"), end)
            if judge.differ(*ends):
                return True
    return False
