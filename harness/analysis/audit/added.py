"""Say which findings one audit has that another has not."""

from harness.probe.protocol.audit import Audited, Evidence
from harness.probe.protocol.failures import error_signature


def added_evidence(before: Audited, after: Audited) -> list[Evidence]:
    """Return what is new in `after`. A fault between workers is new if it has more workers."""
    known = {_identity(evidence) for evidence in before["evidence"]}
    # A new release may word the error of the same sample differently.
    raised = [evidence["replay"] for evidence in before["evidence"] if "replay" in evidence]
    increased = set()
    if after["workers"] > before["workers"]:
        increased.add("workers")
    if after["ranks"] > before["ranks"]:
        increased.add("ranks")
    return [
        evidence
        for evidence in after["evidence"]
        if evidence.get("replay") not in raised
        if _identity(evidence) not in known or evidence["between"] in increased
    ]


def _identity(evidence: Evidence) -> tuple[str, str]:
    """Tell faults apart by what does not change from run to run, as figures and samples do."""
    kind = evidence["kind"]
    if kind == "error":
        return kind, error_signature(evidence.get("detail", ""))
    if kind == "memory-growth":
        return kind, evidence.get("cause", "")
    return kind, evidence["between"]
