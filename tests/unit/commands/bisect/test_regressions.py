"""Which searches `run --bisect` makes, and in which order."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from unit.search.fakes import CASE, FakeIndex, FakeTrialRunner, fails, passes

from harness.commands.bisect.base_cell import BaseCell
from harness.commands.bisect.regressions import search_each, upgrades
from harness.commands.bisect.release import search_releases
from harness.commands.bisect.release_range import ReleaseRange
from harness.commands.bisect.task import BisectOptions, BisectTask
from harness.errors import Error
from harness.results.plan import PlannedCell


def moved(name, before="1.0", after="9.0"):
    return {"name": name, "before": before, "after": after}


def options_for(move, **more):
    return BisectOptions(
        Path(), package=move["name"], good=move["before"], bad=move["after"], **more
    )


GOOD = PlannedCell("good", {"simd": "none"}, releases={"torch": "1", "pillow": "1", "demo": "1"})
GUILTY, INNOCENT = moved("guilty"), moved("innocent")


def search(request):
    """Search made-up releases, where only `guilty` fails, from its release 5.0."""
    given = request.given
    if given.package == "absent":
        raise Error("The index is down.")
    releases = ReleaseRange(FakeIndex(), given.package, BaseCell(), given.good, given.bad)
    guilty = given.package == "guilty"
    trials = FakeTrialRunner(lambda setup: fails() if guilty and setup.name >= "5.0" else passes())
    return search_releases(request, releases, releases.setups(), trials)


def events(deadline=math.inf, **by_cell):
    def make_request(row, move):
        return BisectTask(options_for(move), CASE, deadline=deadline)

    rows = [({"kind": "error", "cell": cell}, moves) for cell, moves in by_cell.items()]
    return json.loads(json.dumps(list(search_each(rows, make_request, search))))


def searched(found):
    return [(event["cell"], event["package"], event["outcome"]) for event in found]


def test_the_upgrades_are_pillow_first_then_the_other_axes_then_the_named_packages():
    bad = replace(GOOD, releases={"torch": "2", "pillow": "3", "demo": "4", "new": "1"})
    found = upgrades(GOOD, bad, ["demo", "new"])
    assert found == [moved("pillow", "1", "3"), moved("torch", "1", "2"), moved("demo", "1", "4")]
    assert upgrades(GOOD, GOOD, ["demo"]) == []


def test_torchvision_numpy_and_dependencies_are_searched_but_python_is_not():
    names = ("dependency", "numpy", "python", "torchvision", "torch")
    good = replace(GOOD, releases=dict.fromkeys(names, "1"))

    def searched_after(*own):
        bad = replace(good, releases=good.releases | dict.fromkeys(own, "2"))
        return [move["name"] for move in upgrades(good, bad, [])]

    assert searched_after(*names[:4]) == ["torchvision", "numpy", "dependency"]
    assert searched_after("torch", "torchvision") == ["torch"]


def test_the_command_has_the_data_that_the_run_was_given():
    given = options_for(GUILTY, case="x", data=("my photos",))
    assert "--data 'my photos' --case" in BisectTask(given, CASE).command


@pytest.mark.parametrize(
    "other",
    [
        {"variables": {"TUNED": "1"}},
        {"axes": {"simd": "avx2"}},
        {"releases": {"torch": "2", "pillow-simd": "1"}},
        {"releases": {"torch": "2", "pillow": "1", "source": "0a1b2c"}},
    ],
)
def test_cells_that_differ_in_more_than_releases_are_not_searched(other):
    bad = replace(GOOD, **{"releases": {"torch": "2", "pillow": "1"}, **other})
    assert upgrades(GOOD, bad, []) == []


def test_each_upgrade_is_searched_until_one_explains_the_regression():
    found = events(a=[INNOCENT, GUILTY, INNOCENT])
    assert searched(found) == [("a", "innocent", "no-change"), ("a", "guilty", "found")]
    assert found[1]["summary"] == "guilty 5.0 broke it. The release before it is 4.0."
    assert (found[1]["event"], found[1]["kind"], found[1]["releases"]) == ("bisect", "error", 9)


def test_one_regression_of_each_upgrade_goes_first():
    found = events(a=[GUILTY], b=[GUILTY], c=[INNOCENT])
    assert [event["cell"] for event in found] == ["a", "c", "b"]


def test_an_upgrade_by_one_release_is_searched_only_once():
    step = [moved("guilty", "4.0", "5.0")]
    assert searched(events(a=step, b=step)) == [("a", "guilty", "found")]


def test_with_no_time_left_the_first_of_each_upgrade_still_gets_its_command():
    (event,) = events(deadline=0, a=[GUILTY], b=[GUILTY])
    assert (event["cell"], event["outcome"], event["changes"]) == ("a", "inconclusive", [])
    assert event["command"] == "imgmatrix bisect guilty --good 1.0 --bad 9.0 --on error"


def test_a_search_that_fails_does_not_stop_the_next():
    found = events(a=[moved("absent", "1.0", "2.0"), GUILTY])
    assert searched(found) == [("a", "absent", "inconclusive"), ("a", "guilty", "found")]
    assert found[0]["summary"] == "The search failed: The index is down."
