"""What one audit adds to another, and the words of each finding."""

from typing import get_args

import pytest

from harness.analysis.audit.added import added_evidence
from harness.analysis.audit.findings import describe_audit, describe_unchecked
from harness.commands.audit.text import blocks
from harness.probe.protocol.audit import AuditGap, FindingCause, FindingKind
from harness.report.layout import screen, terminal

NAMES = "repeated read lost expected delivered wrong compared sharing epochs fewest most raised"
FIGURES = {**dict.fromkeys(NAMES.split(), 1280.0), "workers": 2, "copied_bytes": 256 * 2**20}


def evidence(kind, between="workers", **more):
    return {"kind": kind, "between": between, "figures": FIGURES, **more}


def audited(*found, workers=2):
    sizes = {"samples": 100, "epoch_samples": 5000, "complete": False, "epochs": 2}
    return {"evidence": list(found), "workers": workers, "ranks": 1, "unchecked": [], **sizes}


def test_a_known_fault_is_added_only_with_more_workers():
    repeats = evidence("repeated-samples")
    assert added_evidence(audited(repeats), audited(repeats)) == []
    assert added_evidence(audited(repeats), audited(repeats, workers=4)) == [repeats]
    assert added_evidence(audited(repeats), audited()) == []


def test_a_fault_between_others_or_another_exception_is_new():
    old = [evidence("repeated-draws", "epochs"), evidence("error", "", detail="OSError: 1.jpg")]
    new = [evidence("repeated-draws"), evidence("error", "", detail="ValueError: bits")]
    again = evidence("error", "", detail="OSError: 2.jpg")
    assert added_evidence(audited(*old), audited(old[0], again, *new)) == new


@pytest.mark.parametrize("kind", get_args(FindingKind))
@pytest.mark.parametrize("between", ["workers", "ranks", "epochs"])
def test_a_finding_with_no_known_cause_still_has_a_fix(kind, between):
    (finding,) = describe_audit(audited(evidence(kind, between)))
    assert finding["kind"] == kind
    assert finding["message"].endswith(".")
    assert finding["fix"]


@pytest.mark.parametrize("cause", sorted({*get_args(FindingCause)} - {"crashed", "hung"}))
def test_each_cause_is_named(cause):
    unknown, known = evidence("repeated-draws"), evidence("repeated-draws", cause=cause)
    plain, named = describe_audit(audited(unknown, known))
    assert named["message"].startswith(plain["message"] + " ")


def test_each_doubt_has_its_sentence():
    doubts = get_args(AuditGap)
    assert len(set(describe_unchecked({**audited(), "unchecked": doubts}))) == len(doubts)


def test_growth_gives_the_memory_to_expect():
    figures = {**FIGURES, "start_bytes": 16 * 2**20, "end_bytes": 272 * 2**20}
    found = evidence("memory-growth", "", cause="copy-on-write", figures=figures)
    (finding,) = describe_audit(audited(found))
    assert "from 16 to 272 MiB by the end of an epoch, or 544 MiB for all 2" in finding["message"]


def test_every_finding_is_on_the_screen_even_if_its_fix_is_not():
    in_ranks = [evidence(kind, "ranks") for kind in ("repeated-samples", "repeated-draws")]
    found = audited(*map(evidence, get_args(FindingKind)), *in_ranks)
    document = {**found, "loader": "a.py:b", "findings": describe_audit(found), "notes": []}
    text = terminal.render(blocks(document))
    assert len(text.splitlines()) <= screen.HEIGHT
    assert [kind for kind in get_args(FindingKind) if f"{kind}:" not in text] == []
    assert "has the other fixes" in text
    assert "It read 100 of 5,000 samples, with 2 workers in 1 rank, over 2 epochs." in text
