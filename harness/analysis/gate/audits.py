"""Judge the audits of a loader: a finding that only the judged side has is a regression."""

from typing import NamedTuple

from harness.analysis.audit.added import added_evidence
from harness.probe.protocol.audit import Audited, Evidence, FindingKind
from harness.probe.protocol.failures import error_signature
from harness.results.events import AuditEvent
from harness.results.kinds import ChangeKind
from harness.results.run import ResultKey, Run

# A gate that has any of these audits its loaders.
AUDITED_KINDS = (ChangeKind.OUTPUT, ChangeKind.MEMORY, ChangeKind.ERROR)


class AuditChange(NamedTuple):
    added: tuple[Evidence, ...] = ()
    # Why it is not known whether anything was added.
    doubt: str | None = None


def change_kind(finding: FindingKind) -> ChangeKind:
    """Return the kind that `--fail-on`, `--on` and `accept` know a finding by."""
    if finding == "error":
        return ChangeKind.ERROR
    return ChangeKind.MEMORY if finding == "memory-growth" else ChangeKind.OUTPUT


def compare_audits(before: AuditEvent | None, after: AuditEvent | None) -> AuditChange:
    """A side without findings needs no other audit. A run of an older imgmatrix has none at all."""
    if after is None:
        return AuditChange()
    if "found" not in after:
        return AuditChange(doubt=f"it could not be audited: {_reason(after)}")
    if not after["found"]["evidence"]:
        return AuditChange()
    if before is None or "found" not in before:
        kinds = ", ".join(dict.fromkeys(each["kind"] for each in after["found"]["evidence"]))
        why = f"could not be audited: {_reason(before)}" if before else "has no audit"
        return AuditChange(doubt=f"its audit found {kinds}, and the other side {why}")
    return AuditChange(tuple(added_evidence(before["found"], after["found"])))


def gated_change(run: Run, cell: str, against: str, case: str) -> AuditChange:
    """Compare a cell with its reference. The reference itself answers only for its own errors."""
    own = run.audits.get((cell, case))
    if cell != against:
        return compare_audits(run.audits.get((against, case)), own)
    if run.plan.upgrade or run.plan.shard or own is None:
        return AuditChange()
    if "found" not in own:
        return compare_audits(None, own)
    others = [(other.id, case) for other in run.plan.cells if other.id != cell]
    shared = {error for pair in others for error in known_errors(run, pair)}
    return AuditChange(tuple(e for e in errors_of(own["found"]) if _signature(e) not in shared))


def begins_to_grow(run: Run, cell: str, against: str, case: str) -> bool:
    """Tell whether the audits have found a regression of memory. Its peak then decides nothing."""
    added = gated_change(run, cell, against, case).added
    return any(evidence["kind"] == "memory-growth" for evidence in added)


def errors_of(audited: Audited) -> list[Evidence]:
    return [evidence for evidence in audited["evidence"] if evidence["kind"] == "error"]


def known_errors(run: Run, pair: ResultKey) -> set[str]:
    """Return the signature of each error that the audit of this pair met."""
    event = run.audits.get(pair)
    return set(map(_signature, errors_of(event["found"]))) if event and "found" in event else set()


def _signature(error: Evidence) -> str:
    return error_signature(error.get("detail", ""))


def _reason(event: AuditEvent) -> str:
    return (event["failure"].get("reason") or "").partition("\n")[0]
