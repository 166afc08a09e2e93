"""A gate says what it compared, and fails where it could not compare."""

import shutil
import xml.etree.ElementTree as ET

import pytest
from synthetic import PIL, Maker, document
from unit.stored import finished, shares

from harness.analysis.gate.regressions import is_wrong
from harness.matrix.accept import Accepted
from harness.report import junit
from harness.report.run import gate_summary
from harness.results import merge

OTHER = "script/other"


@pytest.fixture
def two(tmp_path):
    """Two cells that are equal in one case."""
    return Maker(tmp_path).cell("a").cell("b").time("a", PIL, 0.01).time("b", PIL, 0.01)


def causes(run):
    """Return why the gate fails. The exit status, the headline and JUnit must agree."""
    found = document(run)
    gate, suite = found["gate"], ET.fromstring(junit.render(found)).find("testsuite[@name='gate']")
    assert is_wrong(found) is not gate["passed"]
    assert gate_summary.headline(found).startswith("The gate passed") is gate["passed"]
    assert (suite.get("failures") == "0") is gate["passed"]
    assert all(row["next_step"] for row in gate["unchecked"])
    failing = {row["cause"] for row in gate["unchecked"] if row["accepted"] is None}
    failing |= {row["kind"] for row in gate["regressions"] if row["accepted"] is None}
    assert bool(failing) is not gate["passed"]
    return failing


def test_it_states_what_it_compared_and_what_it_passed_over(two):
    run = finished(two.prints("a", OTHER, "x").prints("b", OTHER, "x"), ["slower", "output"])
    assert causes(run) == set()
    gate = document(run)["gate"]
    assert gate["compared"] == {"times": 1, "outputs": 2, "peaks": 0, "statuses": 0}
    assert gate["not_compared"] == {"times": 1, "outputs": 0, "peaks": 0, "statuses": 0}
    assert gate_summary.coverage(gate) == "1 time, 2 outputs. Not compared: 1 time."


def test_an_inconclusive_time_passes_with_its_bound(tmp_path):
    maker = Maker(tmp_path, noise=0.04).cell("a").cell("b")
    run = finished(maker.time("a", PIL, 0.01).time("b", PIL, 0.01))
    assert causes(run) == set()
    found = document(run)
    assert found["gate"]["bound"] == found["results"][1]["ratio_high"] > 1.05
    assert "1 inconclusive time passed, at worst" in gate_summary.coverage(found["gate"])


def test_the_same_code_is_a_comparison_of_time(tmp_path):
    run = finished(shares(Maker(tmp_path).cell("a").cell("b").time("a", PIL, 1), "b", "a", PIL))
    assert causes(run) == set()
    assert document(run)["gate"]["compared"]["times"] == 1
    assert "basis same-code" in junit.render(document(run))


@pytest.mark.parametrize("kind", ["slower", "output", "memory"])
def test_one_cell_fails_unless_it_is_a_shard_or_a_night_without_moves(tmp_path, kind):
    def one(name, **fields):
        return causes(
            finished(Maker(tmp_path / name).cell("a").time("a", PIL, 1), [kind], **fields)
        )

    assert one("alone") == {"one-cell"}
    assert one("shard", shard=(2, 2, ["a", "b"]), left_out={"c": "no wheel"}) == set()
    assert one("night", upgrade=True) == set()


@pytest.mark.parametrize(("status", "expected"), [("ok", set()), ("skipped", {"skipped"})])
def test_one_cell_is_enough_for_errors_if_it_runs_something(tmp_path, status, expected):
    assert causes(finished(Maker(tmp_path).cell("a").case("a", PIL, status), ["error"])) == expected


@pytest.mark.parametrize("kind", ["slower", "output", "memory", "error"])
@pytest.mark.parametrize("accepted", [False, True])
def test_a_candidate_with_no_wheel(two, kind, accepted):
    accept = [Accepted("c", reason="known", kinds=("error",))] * accepted
    run = finished(two, [kind], left_out={"c": "it has no wheel"}, accept=accept)
    assert causes(run) == (set() if accepted else {"left-out"})


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (("skipped", "skipped"), set()),
        (("ok", "skipped"), {"skipped"}),
        (("skipped", "ok"), {"skipped"}),
        (("ok", "failed"), {"failed"}),
        (("failed", "ok"), {"failed"}),
        (("failed", "failed"), {"failed"}),
        (("failed", "skipped"), {"failed"}),
    ],
)
def test_a_second_case_that_does_not_run_in_both_cells(two, statuses, expected):
    for cell, status in zip("ab", statuses, strict=True):
        two.time(cell, OTHER, 0.01).case(cell, OTHER, status, reason="why")
    assert causes(finished(two, ["output"])) == expected


def test_every_case_is_skipped(two):
    assert causes(finished(two.case("a", PIL, "skipped").case("b", PIL, "skipped"))) == {"skipped"}


def test_a_cell_with_torch_stands_in_for_a_baseline_without(two):
    two.cell("c").time("c", PIL, 0.01).case("a", OTHER, "skipped", reason="no torch")
    assert causes(finished(two.time("b", OTHER, 0.01).time("c", OTHER, 0.01))) == set()


@pytest.mark.parametrize("cell", ["a", "c"])
@pytest.mark.parametrize(
    ("status", "cause"), [("skipped", "skipped"), ("failed", "failed"), ("mismatch", "failed")]
)
def test_a_baseline_or_a_candidate_that_does_not_run(tmp_path, cell, status, cause):
    maker = Maker(tmp_path)
    for name in "abc":
        maker.cell(name, status, "why") if name == cell else maker.cell(name).time(name, PIL, 1)
    assert causes(finished(maker, ["slower"])) == {cause}


def test_scripts_with_no_run_under_a_gate_on_time(tmp_path):
    maker = Maker(tmp_path).cell("a").cell("b").prints("a", OTHER, "x").prints("b", OTHER, "x")
    assert causes(finished(maker, ["slower"])) == {"untimed"}


def test_a_script_that_loses_its_run_in_the_candidate(two):
    two.time("a", OTHER, 1).prints("b", OTHER, "x")
    assert causes(finished(two, ["slower"])) == {"untimed"}


def returns(maker, **described):
    stage = {"name": "run", "arrays": [], "text_sha256": "x", "files": {}, "calls": 4, "later": []}
    for cell in "ab":
        maker.time(cell, OTHER, 0.01)
        maker.case(cell, OTHER, "ok", stages=[stage | {"empty": False, **described}])
    return maker


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        ({"empty": True}, set()),
        ({"opaque": ["a value of type function"]}, {"opaque"}),
        ({"repeatable": False}, {"not-repeatable"}),
    ],
)
def test_beside_another_output_only_an_empty_one_is_passed_over(two, described, expected):
    assert causes(finished(returns(two, **described))) == expected


def test_no_case_has_an_output(tmp_path):
    assert causes(finished(returns(Maker(tmp_path).cell("a").cell("b"), empty=True))) == {
        "no-output"
    }


def test_one_round_gives_no_verdict(two):
    two.rounds = 1
    assert causes(finished(two)) == {"no-verdict"}


def test_a_missing_peak(two):
    assert causes(finished(two.case("b", PIL, "ok", peak_bytes=None))) == {"no-peak"}


def test_memory_that_grows_is_given_in_bytes_for_each_call(two):
    two.case("a", PIL, "ok", growth_bytes=0).case("b", PIL, "ok", growth_bytes=65536)
    (found,) = document(finished(two))["gate"]["regressions"]
    assert found["kind"] == "memory"
    assert "65,536 bytes for each call" in found["message"]


def test_an_interrupted_run_never_passes(two):
    assert causes(finished(two, complete=False, accept=[Accepted()])) == {"incomplete"}


def test_an_interrupted_run_fails_in_junit_without_a_gate(two):
    assert ET.fromstring(junit.render(document(two.finish(False)))).get("failures") == "1"


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize("cells", [["a"], ["a", "a@former"]], ids=["unmoved", "moved"])
def test_a_case_that_fails_with_and_without_the_upgrade(tmp_path, cells, accepted):
    maker = Maker(tmp_path)
    for cell in cells:
        maker.cell(cell).time(cell, PIL, 0.01).case(cell, OTHER, "failed", reason="no photo")
    run = finished(maker, upgrade=True, accept=[Accepted(case=OTHER, kinds=("error",))] * accepted)
    assert causes(run) == (set() if accepted else {"failed"})


def part(folder, number, cell):
    maker = Maker(folder / cell, cpu=cell).cell("a").cell(cell).time("a", PIL, 0.01)
    return maker, lambda: finished(maker, shard=(number, 2, ["a", "b", "c"]))


def test_a_merge_without_the_outputs_of_a_part(tmp_path):
    parts = []
    for number, cell in enumerate("bc", 1):
        maker, finish = part(tmp_path, number, cell)
        maker.time(cell, PIL, 0.01, resize=40 * (cell == "c"))
        parts.append(finish())
    assert causes(merge.merge(parts, tmp_path / "whole")) == {"output"}
    shutil.rmtree(tmp_path / "c/outputs")
    assert causes(merge.merge(parts, tmp_path / "partial")) == {"not-stored"}


def test_a_merge_keeps_shared_times_and_takes_both_peaks_from_one_machine(tmp_path):
    parts = []
    for number, cell, peaks in ((1, "b", (90, 90)), (2, "c", (30, 90))):
        maker, finish = part(tmp_path, number, cell)
        shares(maker, cell, "a", PIL, code=f"the code on machine {number}")
        for name, mib in zip(("a", cell), peaks, strict=True):
            maker.case(name, PIL, "ok", peak_bytes=mib << 20)
        parts.append(finish())
    merged = merge.merge(parts, tmp_path / "merged")
    assert causes(merged) == {"memory"}
    assert [row["basis"] for row in document(merged)["results"][1:]] == ["same-code"] * 2


def test_the_summary_gives_the_way_out_first_however_much_fails(tmp_path):
    maker = Maker(tmp_path).cell("a").time("a", PIL, 0.01)
    for number in range(1, 20):
        maker.cell(f"c{number}").time(f"c{number}", PIL, 0.02, resize=9)
    run = finished(maker, left_out={f"d{number}": "no wheel" for number in range(20)})
    labels = [item.label for item in gate_summary.details(document(run))]
    assert labels[:6] == ["Compared", *["Regression"] * 3, "Not checked", "To allow it"]
