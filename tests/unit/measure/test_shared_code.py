"""Which cells share a time, and how a shared time counts."""

from dataclasses import replace
from pathlib import Path

import pytest
from synthetic import V2, Maker, document

from harness.analysis.run import RunAnalysis
from harness.analysis.timing import timings
from harness.matrix.cells import FORMER
from harness.measure.shared_code import choose_shared, code_digest, may_share
from harness.measure.worker import Runtime
from harness.suites import Case

CELL = Runtime("a", None, {"N": "1"}, {"python": "3.11"})
FILES = {"/a/x.so": {"packages": ["torch"], "sha256": "1"}}


def inspected(folder, **codes):
    maker = Maker(folder, rounds=0)
    for name, code in codes.items():
        maker.cell(name).case(name, V2, "ok", code=code, stages=[])
    return maker.finish(complete=False)


def shared(run):
    return {cell: other for (cell, _), other in choose_shared(run, V2)}


def test_the_first_cell_of_each_code_is_timed_and_so_is_one_without_evidence(tmp_path):
    run = inspected(tmp_path, base="x", a="y", b="x", c="y", d=None, e=None)
    assert shared(run) == {"b": "base", "c": "a"}


@pytest.mark.parametrize(
    ("before", "expected"), [("x", {"a": "base", "a" + FORMER: "base"}), ("y", {})]
)
def test_a_cell_is_timed_beside_its_former_self_unless_both_have_one_code(
    tmp_path, before, expected
):
    run = inspected(tmp_path, **{"base": "x", "a": "x", "a" + FORMER: before})
    run.plan = replace(run.plan, cells=run.plan.cells[:2], formers=run.plan.cells[2:])
    assert shared(run) == expected


def test_a_cell_is_timed_itself_once_its_stand_in_has_failed(tmp_path):
    run = inspected(tmp_path, base="x", a="y", b="y")
    run.apply({"event": "case", "cell": "b", "case": V2, "status": "ok", "timed_in": "a"})
    assert run.timed_as(("b", V2)) == ("a", V2)
    run.apply({"event": "case", "cell": "a", "case": V2, "status": "failed"})
    assert run.timed_as(("b", V2)) == ("b", V2)


def test_scripts_own_images_and_incomplete_traces_are_never_shared():
    case, trace = Case(V2, "transforms", {}), {"files": [], "complete": True}
    assert may_share(CELL, case, trace)
    assert not may_share(CELL, replace(case, script=Path("x.py")), trace)
    assert not may_share(replace(CELL, expected={}), case, trace)
    assert not may_share(CELL, case, {**trace, "complete": False})


def test_the_code_differs_with_a_byte_a_variable_a_version_or_the_output(tmp_path):
    run = inspected(tmp_path, a=None)
    seen = [code_digest(run, CELL, V2, FILES)]
    assert code_digest(run, CELL, V2, {"/b/x.so": FILES["/a/x.so"]}) == seen[0]
    assert code_digest(run, CELL, V2, {"x": {"packages": [], "sha256": None}}) is None
    seen.append(code_digest(run, CELL, V2, {"x": {"packages": ["torch"], "sha256": "2"}}))
    seen.append(code_digest(run, replace(CELL, variables={"N": "2"}), V2, FILES))
    run.cells["a"]["proof"]["installed"] = {"torch": "2.13.0"}
    seen.append(code_digest(run, CELL, V2, FILES))
    run.cases["a", V2]["stages"] = [{"name": "decode", "arrays": []}]
    seen.append(code_digest(run, CELL, V2, FILES))
    assert len(set(seen)) == 5


def test_a_shared_time_counts_once(tmp_path, monkeypatch):
    maker = Maker(tmp_path)
    for torch, seconds in (("2.13.0", 0.01), ("2.1.2", 0.02)):
        for pillow in ("9", "10", "11"):
            maker.cell(f"{torch}-{pillow}", torch=torch, pillow=f"pillow=={pillow}.0.0")
        maker.time(f"{torch}-9", V2, seconds)
        maker.shares(f"{torch}-10", V2, f"{torch}-9").shares(f"{torch}-11", V2, f"{torch}-9")
    run, corrected, decide = maker.finish(), [], timings.decide
    monkeypatch.setattr(timings, "decide", lambda e, t: corrected.append(len(e)) or decide(e, t))
    RunAnalysis(run)
    assert corrected == [1]

    found = document(run)
    rows = [(row["verdict"], row["basis"], row["timed_in"]) for row in found["results"][1:]]
    assert rows == [("same", "same-code", "2.13.0-9")] * 2 + [("slower", "measured", "2.1.2-9")] * 3
    (torch,) = (effect for effect in found["effects"] if effect["axis"] == "torch")
    keys = "ratio", "ratio_low", "ratio_high"
    assert [torch[key] for key in keys] == pytest.approx([found["results"][3][key] for key in keys])
    pillows = [(e["verdict"], e["basis"]) for e in found["effects"] if e["axis"] == "pillow"]
    assert pillows == [("same", "same-code")] * 2
