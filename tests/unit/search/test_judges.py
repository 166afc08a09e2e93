"""Each kind of judge, on made-up trials."""

import pytest
from unit.search.fakes import BLOBS, CASE, FakeTrialRunner, fails, passes, setups

from harness.commands.searches.notes import sentence
from harness.probe.protocol.failures import FailureKind
from harness.search.judges import CONFIRMATIONS, CONFIRMATIONS_OF_A_HANG, JUDGES

A, B, C = setups(3)


def judge_of(kind, *trials, **limits):
    by_name = dict(zip("abc", trials, strict=False))
    return JUDGES[kind](FakeTrialRunner(lambda setup: by_name[setup.name], **limits), CASE)


def time_judge(seconds, **more):
    return JUDGES["time"](FakeTrialRunner(seconds=lambda s: seconds[s.name], **more), CASE)


@pytest.mark.parametrize(
    ("kind", "first", "second", "differ"),
    [
        ("error", passes("one"), passes("two"), False),
        ("error", passes(), fails(), True),
        ("error", fails("OSError: 1.0 is old"), fails("OSError: 2.0 is old"), False),
        ("error", fails("OSError: bad"), fails("TypeError: bad"), True),
        ("output", passes("one"), passes("one", mib=500), False),
        ("output", passes("one"), passes("two"), True),
        ("output", passes(pixels=[1, 2]), passes(pixels=[1, 3]), True),
        ("output", passes(pixels=[1, 2]), passes(pixels=[1, 2, 3]), True),
        ("memory", passes(mib=100), passes(mib=109), False),
        ("memory", passes(mib=10), passes(mib=14), False),
        ("memory", passes(mib=100), passes(mib=111), True),
    ],
)
def test_what_counts_as_a_difference_in_both_directions(kind, first, second, differ):
    judge = judge_of(kind, first, second)
    assert (judge.differ(A, B), judge.differ(B, A)) == (differ, differ)


def test_neighbours_that_both_fail_differ_if_their_errors_do():
    assert judge_of("error", fails(), fails("TypeError: other")).neighbours_differ(A, B)
    assert not judge_of("error", fails(), fails()).neighbours_differ(A, B)


@pytest.mark.parametrize(
    ("kind", "trials", "position"),
    [
        ("error", (passes(), passes(), fails()), 0),
        ("error", (passes(), fails(), fails()), 1),
        ("error", (passes(), fails("TypeError: other"), fails()), None),
        ("output", (passes("one"), passes("one"), passes("two")), 0),
        ("output", (passes("one"), passes("third"), passes("two")), 0.5),
        ("output", (passes("one"), passes("two"), passes("two")), 1),
        ("output", (passes("one"), fails(), passes("two")), None),
        ("memory", (passes(mib=100), passes(mib=125), passes(mib=200)), 0.25),
        ("memory", (passes(mib=100), passes(mib=None), passes(mib=200)), None),
    ],
)
def test_the_middle_is_placed_between_the_ends(kind, trials, position):
    assert judge_of(kind, *trials).position(A, B, C) == position


def test_the_tolerance_applies_to_pixels_and_the_change_gives_their_size():
    trials = passes(pixels=[0, 0, 0, 0]), passes(pixels=[0, 0, 0, 2])
    assert not judge_of("output", *trials, tolerance=2).differ(A, B)
    judge = judge_of("output", *trials, tolerance=1)
    assert judge.differ(A, B)
    change = judge.change(A, B)
    assert (change["max_abs_diff"], change["differing_share"]) == (2, 0.25)
    assert judge.tried(A)["output_id"] != judge.tried(B)["output_id"]


def test_outputs_with_different_hashes_differ_if_their_pixels_were_not_stored():
    judge = judge_of("output", passes(pixels=[71]), passes(pixels=[72]), tolerance=5)
    del BLOBS[judge.trial(B).output[0]["arrays"][0]["sha256"]]
    assert judge.differ(A, B)


@pytest.mark.parametrize(
    ("trial", "times"),
    [
        (fails("gave no answer", FailureKind.HUNG), CONFIRMATIONS_OF_A_HANG),
        (fails("hung: this is only the text of an exception"), CONFIRMATIONS),
    ],
)
def test_a_hang_is_known_by_its_kind_and_is_repeated_less_often(trial, times):
    judge = judge_of("error", passes(), trial)
    assert judge.why_unconfirmed(A, B) is None
    assert judge.trials.repeats == [times]


def test_a_difference_that_does_not_repeat_is_not_confirmed():
    peaks = {"a": iter([100, *[105] * 8]), "b": iter([112, *[107] * 8])}
    trials = FakeTrialRunner(lambda setup: passes(mib=next(peaks[setup.name])))
    assert "did not repeat" in sentence(JUDGES["memory"](trials, CASE).why_unconfirmed(A, B))


@pytest.mark.parametrize(
    ("ratio", "error", "differ"),
    [(1.5, 0.005, True), (0.5, 0.005, True), (1.01, 0.005, False), (1.1, 0.2, None)],
)
def test_times_differ_only_with_a_verdict(ratio, error, differ):
    assert time_judge({"a": 1, "b": ratio}, error=error).differ(A, B) is differ


def test_a_time_is_placed_on_a_log_scale_and_a_ratio_can_be_reversed():
    judge = time_judge({"a": 1, "b": 2, "c": 4})
    assert judge.differ(A, C)
    assert judge.position(A, B, C) == pytest.approx(0.5)
    assert judge.tried(B)["seconds"] == pytest.approx(2)
    change = judge.change(C, A)
    assert (change["ratio"], change["verdict"]) == (pytest.approx(0.25), "faster")


def test_a_slowdown_must_be_seen_twice():
    seconds = {"a": 1, "b": 2}
    judge = time_judge(seconds)
    assert judge.differ(A, B)
    assert judge.why_unconfirmed(A, B) is None
    seconds["b"] = 1
    assert sentence(judge.why_unconfirmed(A, B)) == "Timed again, b against a gave 'same'."
