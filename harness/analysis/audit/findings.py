"""Turn the evidence of an audit into the findings that users read."""

from typing import TypedDict

from harness.probe.protocol.audit import Audited, Evidence, FindingKind


class LoaderFinding(TypedDict):
    #: What is wrong.
    kind: FindingKind
    #: What was seen and, where it is known, the cause.
    message: str
    #: What to change: a sentence, and then any code, with each of its lines indented by 4 spaces.
    fix: str


def describe_evidence(evidence: Evidence, audited: Audited) -> LoaderFinding:
    message = f"{evidence['kind']} between {evidence['between']}. {evidence.get('detail', '')}"
    return {"kind": evidence["kind"], "message": message, "fix": ""}


def describe_audit(audited: Audited) -> list[LoaderFinding]:
    return [describe_evidence(evidence, audited) for evidence in audited["evidence"]]


def describe_unchecked(audited: Audited) -> list[str]:
    return list(audited["unchecked"])
