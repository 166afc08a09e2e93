"""The search over an ordered list, whose items here are letters and not releases."""

import itertools
from dataclasses import replace

import pytest
from unit.search.fakes import CASE, FakeTrialRunner, fails, passes, returns, setups

from harness.commands.searches.notes import sentences
from harness.search.judges import JUDGES
from harness.search.ordered import OrderedSearch

TRIALS = {
    ".": passes(),
    "o": passes("other"),
    "t": passes("third"),
    "x": fails(),
    "y": fails("TypeError: another error"),
    "m": fails("ModuleNotFoundError: No module named 'cv2'"),
    "h": fails("ModuleNotFoundError: No module named 'h5py'"),
    "r": returns("steady"),
    "u": returns("random", repeatable=False, unsteady=["value"]),
    "q": returns("<function>", opaque=["a value of type function"]),
    "e": returns("None", empty=True),
}


def search(pattern, on="error", every=False, deadline=float("inf"), **more):
    """Search one item for each character: a key of TRIALS, `-` for no build, or `?` for flaky."""
    items, flaky = setups(len(pattern)), itertools.cycle("x.")
    marks = {item.name: mark for item, mark in zip(items, pattern, strict=True)}

    def execute(item):
        return TRIALS[next(flaky) if marks[item.name] == "?" else marks[item.name]]

    more.setdefault("execute", execute)
    trials = FakeTrialRunner(builds=lambda item: marks[item.name] != "-", **more)
    found = OrderedSearch(JUDGES[on](trials, CASE), list(marks), deadline)
    outcome = found.try_all(items) if every else found.bisect(items)
    return outcome, [first.name + second.name for first, second in found.pairs], found


def steps(*values):
    return lambda item: values[ord(item.name) - ord("a")]


@pytest.mark.parametrize(
    ("pattern", "pair"), [(".xxxxxxxx", "ab"), ("....xxxxx", "de"), ("........x", "hi")]
)
def test_the_first_bad_item_is_found_in_the_middle_and_at_each_end(pattern, pair):
    outcome, pairs, found = search(pattern)
    assert (outcome, pairs, sentences(found.notes)) == ("found", [pair], [])
    assert len(found.tried) == 5


def test_ends_that_agree_are_no_change_and_all_finds_both_changes_between():
    outcome, pairs, found = search("..xx..")
    assert (outcome, pairs, list(found.tried)) == ("no-change", [], ["a", "f"])
    assert "--all" in sentences(found.notes)[-1]
    assert search("..xx..", every=True)[:2] == ("found", ["bc", "de"])
    assert search("......", every=True)[:2] == ("no-change", [])


@pytest.mark.parametrize(
    ("pattern", "outcome", "pair"),
    [(".--..xx", "found", "ef"), ("..---xx", "range", "bf"), (".-----x", "range", "ag")],
)
@pytest.mark.parametrize("every", [False, True])
def test_items_that_do_not_build_are_skipped(pattern, outcome, pair, every):
    assert search(pattern, every=every)[:2] == (outcome, [pair])


def test_no_change_is_not_claimed_where_an_end_was_not_tested():
    assert search("...-", every=True)[0] == "inconclusive"


@pytest.mark.parametrize("pattern", ["...?", "?...", "?xxx"])
@pytest.mark.parametrize("every", [False, True])
def test_a_flaky_end_names_no_item(pattern, every):
    outcome, pairs, found = search(pattern, every=every)
    assert (outcome, pairs) == ("inconclusive", [])
    assert "flaky" in sentences(found.notes)[-1]


def test_another_error_is_never_the_answer():
    outcome, pairs, found = search("..yxx")
    assert (outcome, pairs) == ("range", ["bd"])
    assert sentences(found.notes) == ["Another error hides the result in c."]
    assert "b fails too" in sentences(search("yyxx")[2].notes)[0]


def test_two_missing_modules_are_two_errors():
    assert search(".h.m")[:2] == ("found", ["cd"])


def test_all_shows_a_change_from_one_error_to_another():
    assert search(".yxx", every=True)[:2] == ("found", ["ab", "bc"])


def test_all_with_no_middle_to_test_still_compares_the_ends():
    peak = steps(20, 0, 0, 56)
    found = search(".--.", "memory", True, execute=lambda s: passes(mib=peak(s)))
    assert found[:2] == ("range", ["ad"])
    assert search("y--x", every=True)[:2] == ("range", ["ad"])
    assert sentences(search(".--.", every=True)[2].notes) == ["These could not be tested: b, c."]


def test_a_fix_is_found_and_pointed_out():
    outcome, pairs, found = search("xx..")
    assert (outcome, pairs) == ("found", ["bc"])
    assert sentences(found.notes) == ["It is a that fails, and d passes."]


@pytest.mark.parametrize(("on", "outcome"), [("error", "no-change"), ("output", "inconclusive")])
def test_a_module_that_is_missing_everywhere_is_named(on, outcome):
    found = search("mm", on)
    assert found[0] == outcome
    assert sentences(found[2].notes)[-1] == "Add the package that supplies cv2 with --with."


def test_of_two_changes_of_output_the_first_is_found_and_the_second_is_mentioned():
    outcome, pairs, found = search("..ooott", "output")
    assert (outcome, pairs) == ("found", ["bc"])
    assert "more changes" in sentences(found.notes)[0]
    assert search("..ooott", "output", every=True)[1] == ["bc", "ef"]


def test_memory_that_grows_by_small_steps_names_no_item():
    grows = steps(*(passes(mib=mib) for mib in range(100, 130, 5)))
    outcome, _, found = search("......", "memory", execute=grows)
    assert outcome == "inconclusive"
    assert "small steps" in sentences(found.notes)[0]


@pytest.mark.parametrize("every", [False, True])
def test_the_step_in_time_is_found_beside_a_small_drift(every):
    seconds = steps(1, 1.01, 1.02, 1.02, 2, 2.02)
    assert search("......", "time", every, seconds=seconds)[:2] == ("found", ["de"])


@pytest.mark.parametrize("every", [False, True])
def test_times_with_no_verdict_ask_for_a_larger_budget(every):
    outcome, _, found = search("...", "time", every, seconds=steps(1, 1, 1.1), error=0.2)
    assert outcome == "inconclusive"
    assert "--budget" in sentences(found.notes)[-1]


def test_after_the_deadline_the_range_that_is_left_is_the_answer():
    outcome, pairs, found = search("..xx", deadline=0)
    assert (outcome, pairs, len(found.tried)) == ("range", ["ad"], 2)


@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize(
    ("pattern", "note"), [("qqq", "type function"), ("uuu", "not repeatable"), ("eee", "no output")]
)
def test_outputs_that_cannot_be_compared_are_never_the_same(pattern, note, every):
    outcome, _, found = search(pattern, "output", every)
    assert outcome == "inconclusive"
    assert note in sentences(found.notes)[-1]


@pytest.mark.parametrize(
    ("pattern", "pair"),
    [("rruuuuu", "bc"), ("rrrrruu", "ef"), ("uuuuurr", "ef"), ("eeeeerr", "ef")],
)
def test_an_output_that_stops_or_starts_to_repeat_or_to_exist_is_a_change(pattern, pair):
    assert search(pattern, "output")[:2] == ("found", [pair])


def test_memory_that_begins_to_grow_is_found():
    growth = steps(0, 0, 0, 0, 65536, 65536)
    found = search("......", "memory", execute=lambda s: replace(passes(), growth_bytes=growth(s)))
    assert found[:2] == ("found", ["de"])


def test_all_does_not_take_small_steps_for_no_change():
    peak = steps(*range(20, 57, 4))
    outcome, _, found = search("." * 10, "memory", True, execute=lambda s: passes(mib=peak(s)))
    assert outcome == "inconclusive"
    assert "The ends differ" in sentences(found.notes)[-1]
