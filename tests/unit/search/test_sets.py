"""The search over a set of pins, with made-up packages whose releases are 1 to 9."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unit.search.fakes import CASE, FakeEnvironments, FakeTrialRunner, fails, passes

from harness.search.judges import JUDGES
from harness.search.notes import NoteKind
from harness.search.sets import SetChange, SetSearch


def search(execute=None, names="abcdefgh", on="error", fits=lambda pins: True, **more):
    """Upgrade each package from 1 to 9. `execute` and `seconds` get the versions as numbers."""
    environments = FakeEnvironments(fits, more.pop("forces", True))
    ends = more.pop("ends", None) or SetChange(dict.fromkeys(names, "1"), dict.fromkeys(names, "9"))
    if seconds := more.pop("seconds", None):
        more["seconds"] = lambda setup: seconds(environments.numbers(setup))
    trials = FakeTrialRunner(execute and (lambda s: execute(environments.numbers(s))), **more)
    found = SetSearch(JUDGES[on](trials, CASE), environments)
    assert found.judge.differ(*found.setups(ends))
    return found.find(ends), found


def broken_if(condition):
    return lambda v: fails() if condition(v) else passes()


def named(findings):
    return sorted(
        (name, finding.step.before.get(name), finding.step.after.get(name))
        for finding in findings
        for name in finding.step.moved
    )


@given(st.integers(1, 26), st.data(), st.integers(2, 9))
def test_one_culprit_is_found_in_few_environments(count, data, first_bad):
    names = "abcdefghijklmnopqrstuvwxyz"[:count]
    culprit = data.draw(st.sampled_from(names))
    findings, found = search(broken_if(lambda v: v[culprit] >= first_bad), names)
    assert named(findings) == [(culprit, str(first_bad - 1), str(first_bad))]
    assert findings[0].needs == ()
    # An upgrade takes one more, to verify the set that it writes.
    assert len(found.tried) + 1 <= math.log2(count) + math.log2(9) + 6


@pytest.mark.parametrize("pair", ["ab", "ah", "de", "gh"])
def test_two_packages_that_only_fail_together_are_both_named(pair):
    one, other = pair
    findings, _ = search(broken_if(lambda v: v[one] >= 3 and v[other] >= 7))
    assert named(findings) == [(one, "2", "3"), (other, "6", "7")]
    assert {finding.needs for finding in findings} == {(one,), (other,)}


def test_three_packages_that_only_fail_together_are_all_named():
    findings, _ = search(broken_if(lambda v: min(v["b"], v["e"], v["h"]) >= 5))
    assert named(findings) == [(name, "4", "5") for name in "beh"]


def test_of_two_errors_the_one_that_the_upgrade_shows_is_found():
    def execute(v):
        return fails() if v["g"] >= 4 else fails("TypeError: other") if v["b"] > 1 else passes()

    assert named(search(execute)[0]) == [("g", "3", "4")]


@pytest.mark.parametrize("culprit", "bcg")
def test_packages_that_their_metadata_tie_together_are_told_apart(culprit):
    tried = []

    def execute(v):
        tried.append(v)
        return fails() if v[culprit] >= 6 else passes()

    findings, _ = search(execute, fits=lambda v: v["b"] == v["g"])
    assert named(findings) == [(culprit, "5", "6")]
    assert max(abs(v["b"] - v["g"]) for v in tried) == (culprit != "c")


@pytest.mark.parametrize("declared", [True, False])
def test_packages_that_do_not_run_apart_are_named_together(declared):
    def execute(v):
        if v["b"] != v["g"]:
            return fails("ImportError: built for another release")
        return fails() if v["g"] >= 6 else passes()

    (finding,), _ = search(execute, fits=lambda v: v["b"] == v["g"] or not declared)
    ends = ("5", "6") if declared else ("1", "9")
    assert named([finding]) == [("b", *ends), ("g", *ends)]
    assert len(finding.untested["b"]) == (0 if declared else 7)


def test_a_culprit_is_found_beside_two_that_must_move_together_and_do_not_say_so():
    def execute(v):
        if v["a"] != v["h"]:
            return fails("ImportError: built for another release")
        return fails() if v["c"] >= 2 else passes()

    assert named(search(execute)[0]) == [("c", "1", "2")]


def test_a_package_that_was_removed_or_went_back_can_be_the_culprit():
    ends = SetChange({"a": "1", "b": "9", "c": "1"}, {"a": "9", "b": "1"})
    assert named(search(broken_if(lambda v: "c" not in v), ends=ends)[0]) == [("c", "1", None)]
    assert named(search(broken_if(lambda v: v["b"] < 4), ends=ends)[0]) == [("b", "4", "3")]


def test_a_slowdown_is_found_among_small_drifts():
    def seconds(v):
        return (3 if v["f"] >= 8 else 1) * (1 + sum(v.values()) / 10_000)

    assert named(search(on="time", seconds=seconds)[0]) == [("f", "7", "8")]


def test_releases_that_do_not_build_are_listed_as_untested():
    (finding,), _ = search(broken_if(lambda v: v["a"] >= 5), "a", builds=lambda s: s.name != "a5")
    assert (named([finding]), list(finding.untested["a"])) == ([("a", "4", "6")], ["5"])


def test_a_flaky_case_has_no_culprit():
    results = iter([passes(), fails(), *[passes(), fails(), fails()] * 50])
    findings, found = search(lambda v: next(results))
    assert findings == []
    assert found.notes[0].kind == NoteKind.FLAKY


def test_a_yanked_release_beside_the_culprit_is_named_and_never_tried(monkeypatch):
    monkeypatch.setattr(FakeEnvironments, "yanked", lambda self, name: ["2.5", "4.5"])
    (finding,), _ = search(broken_if(lambda v: v["a"] >= 5), "ab")
    assert (named([finding]), finding.untested) == ([("a", "4", "5")], {"a": ["4.5"]})
