"""How the gate, `merge` and `compare` judge the audits of a loader."""

from dataclasses import replace

import pytest
from synthetic import Maker, document

from harness.commands.history.compare import compare
from harness.matrix.accept import Accepted
from harness.results import merge
from harness.results.kinds import ChangeKind

CASE = "loader/make/as-written"
KINDS = [ChangeKind.OUTPUT, ChangeKind.MEMORY, ChangeKind.ERROR]
CRASHED = "crashed"


def error(detail, sample=7):
    replay = {"seed": 1, "sample": sample}
    return {"kind": "error", "between": "", "figures": {}, "detail": detail, "replay": replay}


def fault(kind, between=""):
    return {"kind": kind, "between": between, "figures": {}}


@pytest.fixture(autouse=True)
def plain_sentences(monkeypatch):
    """The made-up evidence lacks the figures that real sentences need."""

    def describe(evidence, audited):
        return {"kind": evidence["kind"], "message": evidence.get("detail", ""), "fix": "Fix it."}

    for module in (
        "analysis.audit.findings",
        "analysis.gate.regressions",
        "commands.history.compare",
    ):
        monkeypatch.setattr(f"harness.{module}.describe_evidence", describe)


def audited(folder, gate=KINDS, complete=True, **sides):
    maker = Maker(folder)
    for cell, evidence in sides.items():
        maker.cell(cell).time(cell, CASE, 0.01)
        event = {"event": "audit", "cell": cell, "case": CASE}
        if evidence == CRASHED:
            maker.events.append(event | {"failure": {"status": "failed", "reason": CRASHED}})
        elif evidence is not None:
            found = {
                "evidence": evidence,
                "workers": 2,
                "ranks": 1,
                "samples": 100,
                "unchecked": [],
            }
            maker.events.append(event | {"found": found | {"complete": complete}})
    run = maker.finish()
    run.plan = replace(run.plan, gate=gate)
    return run


def failing(run):
    gate = document(run)["gate"]
    rows = [row for row in gate["regressions"] + gate["unchecked"] if row["accepted"] is None]
    assert gate["passed"] == (not rows)
    return {(row["cell"], row.get("cause", row["kind"])) for row in rows}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([], [fault("repeated-draws", "epochs")], "output"),
        ([], [fault("memory-growth")], "memory"),
        ([], [error("ValueError: bad")], "error"),
        ([fault("memory-growth")], [fault("memory-growth")], None),
        ([fault("lost-samples", "workers")], [], None),
        ([error("OSError: a/1.jpg is cut", 1)], [error("OSError: b/22.jpg is cut", 22)], None),
        ([error("OSError: it is cut")], [error("OSError: it is truncated")], None),
        ([error("OSError: cut", 1)], [error("OSError: cut", 1), error("OSError: new")], "error"),
        ([], CRASHED, "not-audited"),
        (None, [fault("memory-growth")], "not-audited"),
        (None, None, None),
    ],
)
def test_only_a_new_finding_is_a_regression(tmp_path, old, new, expected):
    found = {what for cell, what in failing(audited(tmp_path, a=old, b=new)) if cell == "b"}
    assert found == ({expected} if expected else set())


def test_a_finding_of_both_sides_passes_with_a_warning(tmp_path):
    run = audited(tmp_path, a=[error("OSError: cut")], b=[error("OSError: cut")])
    assert not failing(run)
    (warning,) = (row for row in document(run)["warnings"] if row["kind"] == "audit")
    assert "OSError: cut" in warning["message"]


def test_an_only_cell_fails_for_its_own_error_or_its_missing_audit(tmp_path):
    gate = [ChangeKind.ERROR]
    assert failing(audited(tmp_path / "1", gate, a=[error("OSError")])) == {("a", "error")}
    assert failing(audited(tmp_path / "2", gate, a=CRASHED)) == {("a", "not-audited")}


def test_fail_on_and_accept_know_a_finding_by_its_kind(tmp_path):
    new = [fault("memory-growth"), fault("repeated-order", "epochs"), error("ValueError")]
    run = audited(tmp_path, [ChangeKind.MEMORY], a=[], b=new)
    assert failing(run) == {("b", "memory"), ("b", "error")}
    run.plan = replace(run.plan, accept=[Accepted(case=CASE, kinds=[ChangeKind.MEMORY])])
    assert failing(run) == {("b", "error")}


def test_a_merge_keeps_the_error_that_a_later_part_replayed_in_the_baseline(tmp_path):
    first = audited(tmp_path / "1", a=[], b=[])
    second = audited(tmp_path / "2", a=[error("OSError")], c=[error("OSError")])
    merged = {event["cell"]: event["found"]["evidence"] for event in merge._audits([first, second])}
    assert merged == {"a": [error("OSError")], "b": [], "c": [error("OSError")]}


@pytest.mark.parametrize(
    ("old", "complete", "changes"),
    [([], True, ["error", "memory"]), ([], False, ["memory"]), (None, True, [])],
)
def test_compare_calls_a_finding_new_only_if_the_first_run_could_have_seen_it(
    tmp_path, old, complete, changes
):
    first = audited(tmp_path / "1", complete=complete, a=old)
    second = audited(tmp_path / "2", a=[error("ValueError"), fault("memory-growth")])
    (row,) = compare(first, second)["results"]
    assert [kind for kind in row["changes"] if kind in KINDS] == changes
    assert any("error" in why for why in row["not_compared"]) == ("error" not in changes)
