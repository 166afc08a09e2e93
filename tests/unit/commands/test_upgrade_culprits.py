"""Which packages `upgrade` names and holds back, with a made-up gate over releases 1 to 9."""

import math

from unit.search.fakes import CASE, FakeEnvironments, FakeTrialRunner, fails, passes

from harness.commands.upgrade.culprits import CulpritSearch
from harness.commands.upgrade.text import sentences
from harness.results.kinds import Status
from harness.search.sets import SetChange, applied
from harness.search.trials import Trial


class FakeUpgrade(FakeEnvironments):
    def __init__(self, names, fits):
        super().__init__(fits)
        self.whole = SetChange(dict.fromkeys(names, "1"), dict.fromkeys(names, "9"))

    def holding(self, holds):
        old, new = self.whole
        return self.solve(SetChange(applied(new, holds), old), holds)


def upgrade(execute, seconds=lambda v: 1, names="abcdefgh", fits=lambda v: True):
    """Return the search, what it holds back, and the number of environments."""
    sets = FakeUpgrade(names, fits)
    trials = FakeTrialRunner(lambda s: execute(sets.numbers(s)), lambda s: seconds(sets.numbers(s)))

    def gate(pins):
        setups = [sets.setup(side) for side in (sets.whole.before, pins)]
        trials.run(setups, [CASE])
        old, new = map(sets.numbers, setups)
        kinds = {
            "slower": seconds(new) > 1.1 * seconds(old),
            "output": execute(new).output != execute(old).output,
            "memory": (execute(new).peak_bytes or 0) > execute(old).peak_bytes,
        }
        kinds = kinds if execute(new).status == Status.OK else {"error": True}
        found = [{"kind": kind, "case": CASE.id} for kind in kinds if kinds[kind]]
        return {"regressions": found, "passed": not found}

    search = CulpritSearch(trials, sets, [CASE])
    passing = search.newest_passing(gate(sets.whole.after), gate)
    held = passing and {row["package"]: row["version"] for row in search.held(passing)}
    return search, held, trials.environments


def named(search):
    return sorted((row["kind"], row["package"], row["after"]) for row in search.culprits)


def test_a_harmless_upgrade_holds_nothing_back():
    search, held, environments = upgrade(lambda v: passes())
    assert (search.culprits, held, environments) == ([], {}, 2)


def test_one_culprit_among_twenty_stays_within_the_bound():
    names = "abcdefghijklmnopqrst"
    for culprit in names:
        search, held, count = upgrade(
            lambda v, name=culprit: fails() if v[name] > 5 else passes(), names=names
        )
        assert (named(search), held) == ([("error", culprit, "6")], {culprit: "5"})
        assert count <= math.log2(20) + math.log2(9) + 6


def test_each_of_several_culprits_of_one_error_is_found():
    search, held, _ = upgrade(
        lambda v: fails() if v["a"] > 2 or v["d"] > 7 or v["h"] > 1 else passes()
    )
    assert named(search) == [("error", "a", "3"), ("error", "d", "8"), ("error", "h", "2")]
    assert held == {"a": "2", "d": "7", "h": "1"}


def test_a_later_fault_of_one_package_does_not_hide_its_earlier_one():
    search, held, _ = upgrade(lambda v: fails() if v["c"] > 7 else passes(str(v["c"] > 3)))
    assert (named(search), held) == ([("error", "c", "8"), ("output", "c", "4")], {"c": "3"})


def test_a_regression_behind_an_error_is_listed_once_and_the_error_is_not():
    search, held, _ = upgrade(
        lambda v: fails() if v["a"] > 2 or v["b"] > 2 else passes(),
        lambda v: (1 + (v["c"] > 3)) * (1 + (v["f"] > 5)),
    )
    assert (sorted(held), [row["kind"] for row in search.hidden]) == (list("abcf"), ["slower"])


def test_each_kind_gets_its_own_culprit_and_a_gain_is_none():
    def execute(v):
        return passes(str(v["a"] > 4), mib=(400 if v["g"] > 2 else 100) - 50 * (v["a"] > 4))

    search, held, _ = upgrade(execute, lambda v: (4 if v["e"] > 6 else 1) / (1 + (v["a"] > 4)))
    assert named(search) == [("memory", "g", "3"), ("output", "a", "5"), ("slower", "e", "7")]
    assert held == {"a": "4", "e": "6", "g": "2"}


def test_two_regressions_with_one_cause_need_one_search():
    one = upgrade(lambda v: passes(str(v["e"] > 6)))[2]
    search, _, both = upgrade(lambda v: passes(str(v["e"] > 6)), lambda v: 1 + (v["e"] > 6))
    assert (named(search), both) == ([("output", "e", "7"), ("slower", "e", "7")], one)


def test_two_slowdowns_of_one_case_are_both_found():
    search, held, _ = upgrade(lambda v: passes(), lambda v: (1 + (v["b"] > 3)) * (1 + (v["f"] > 5)))
    assert held == {"b": "3", "f": "5"}
    assert [row["only_with"] for row in search.culprits] == [[], []]


def test_of_two_that_only_fail_together_the_one_that_loses_less_is_held_back():
    search, held, _ = upgrade(lambda v: fails() if v["b"] > 7 and v["g"] > 2 else passes())
    assert (named(search), held) == ([("error", "b", "8"), ("error", "g", "3")], {"b": "7"})
    assert "b 8 breaks fake/case, but only together with the new g." in sentences(search.culprits)


def test_a_package_that_must_follow_the_culprit_is_held_back_with_its_own_reason():
    search, held, _ = upgrade(
        lambda v: fails() if v["g"] > 4 else passes(), fits=lambda v: v["b"] <= v["g"]
    )
    assert (named(search), held) == ([("error", "g", "5")], {"g": "4", "b": "4"})
    reasons = [row["reason"] for row in search.held(applied(dict.fromkeys("abcdefgh", "9"), held))]
    assert reasons == ["g 5 breaks fake/case.", "b 9 does not fit g 4."]


def test_a_case_that_is_now_skipped_has_a_culprit():
    search, _, _ = upgrade(lambda v: Trial(Status.SKIPPED, "no jit") if v["d"] > 3 else passes())
    assert named(search) == [("error", "d", "4")]


def test_a_regression_that_does_not_repeat_gives_no_set():
    sets = FakeUpgrade("ab", lambda v: True)
    search = CulpritSearch(FakeTrialRunner(seconds=lambda setup: 1), sets, [CASE])
    gate = {"regressions": [{"kind": "slower", "case": CASE.id}], "passed": False}
    assert (search.newest_passing(gate, None), search.culprits) == (None, [])
    assert "did not show" in search.notes[0]
