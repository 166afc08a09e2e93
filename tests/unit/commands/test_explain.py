"""`explain` between made-up cells."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from unit.search.fakes import CASE, FakeTrialRunner, fails, passes

from harness.commands.explain import ExplainTask, search_axes
from harness.commands.searches.options import Options
from harness.commands.searches.text import explain_blocks
from harness.errors import Error
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix

OLD = Cell.of({"python": "3.10", "pillow": "pillow==9.0.0"})
NEW = Cell.of({"python": "3.11", "pillow": "pillow==10.0.0", "env": "tuned"}, {"TUNED": "1"})


def moved(setup):
    return {axis for axis, value in setup.cell.axes.items() if value != OLD.axes[axis]}


def explain(is_bad=bool, bad=None, cells=(OLD, NEW), on=None, cases=(CASE,), **more):
    """`is_bad` gets the axes on which a cell differs from OLD."""

    def execute(setup):
        return (bad or fails()) if is_bad(moved(setup)) else passes()

    trials = FakeTrialRunner(**{"execute": execute, "seconds": lambda _: 1, **more})
    return search_axes(
        ExplainTask(Options(Path()), Matrix(Path(), cells), cells, cases, on), trials
    )


@pytest.mark.parametrize("cells", [(OLD, NEW), (NEW, OLD)])
@pytest.mark.parametrize(
    ("on", "bad", "seconds"),
    [("error", fails(), 1), ("output", passes("other"), 1), ("time", passes(), 2)],
)
def test_it_finds_what_differs_and_the_one_axis_behind_it(on, bad, seconds, cells):
    result = explain(
        lambda axes: "pillow" in axes,
        bad,
        cells,
        seconds=lambda setup: seconds if "pillow" in moved(setup) else 1,
    )
    assert (result["outcome"], result["on"]) == ("found", on)
    assert (result["axes"], result["cleared"]) == (["pillow"], ["python", "env"])
    assert result["command"].endswith(f"--on {on} --case {CASE.id}")
    assert explain_blocks(result)[0].title.startswith(f"The difference in the {on} comes from")


def test_memory_is_compared_only_on_request():
    larger = (lambda axes: "env" in axes), passes(mib=200)
    result = explain(*larger)
    assert (result["outcome"], result["axes"]) == ("no-change", [])
    assert result["notes"][-1] == "Compared by error, output, time."
    assert explain(*larger, on="memory")["axes"] == ["env"]


@pytest.mark.parametrize(("joined", "note"), [(all, "together"), (any, "alone")])
def test_two_axes_may_interact_or_each_be_enough(joined, note):
    result = explain(lambda axes: joined(axis in axes for axis in ("pillow", "env")))
    assert (result["outcome"], result["axes"]) == ("found", ["pillow", "env"])
    assert (result["cleared"], len(result["changes"])) == (["python"], 2)
    assert note in result["notes"][-1]


def test_axes_that_only_build_together_give_a_range():
    def builds(setup):
        return len(moved(setup) & {"python", "pillow"}) != 1

    result = explain(lambda axes: "pillow" in axes, builds=builds)
    assert (result["outcome"], result["axes"]) == ("range", ["python", "pillow"])


def test_a_cell_that_does_not_build_is_an_error():
    with pytest.raises(Error, match="cannot be built: no build"):
        explain(builds=lambda setup: setup.cell == OLD)


def test_a_flaky_case_names_no_axis():
    count = itertools.count()
    result = explain(execute=lambda _: passes(str(next(count))))
    assert (result["outcome"], result["axes"]) == ("inconclusive", [])
    assert "flaky" in result["notes"][-1]


@pytest.mark.parametrize("on", [None, "time"])
@pytest.mark.parametrize("cases", [[CASE], [CASE, replace(CASE, id="fake/other")]])
def test_times_with_no_verdict_are_inconclusive(on, cases):
    result = explain(bad=passes(), on=on, cases=cases, error=0.2)
    assert (result["outcome"], result["on"]) == ("inconclusive", "time")


def test_outputs_cannot_be_compared_if_one_cell_fails():
    result = explain(on="output")
    assert (result["outcome"], result["on"]) == ("inconclusive", "output")


@pytest.mark.parametrize(
    ("cause", "note"), [("simd", "the fork is the cause"), ("10.0.0", "the release is the cause")]
)
def test_plain_pillow_tells_the_fork_from_its_release(cause, note):
    old = OLD.with_values({"jpeg": "libjpeg-turbo==2.1.4"})
    fork = old.with_values({"pillow": "pillow-simd==10.0.0.post0"})
    result = explain(cells=(old, fork), execute=lambda s: fails() if cause in s.name else passes())
    assert result["axes"] == ["pillow"]
    assert note in result["notes"][-1]
