"""The order in which releases and axes are tried."""

import math

from hypothesis import given
from hypothesis import strategies as st

from harness.search.algorithms import blame, narrow


@st.composite
def ranges(draw):
    """A number of releases, and the first bad one."""
    count = draw(st.integers(2, 300))
    return count, draw(st.integers(1, count - 1))


@given(ranges())
def test_one_change_is_found_within_the_bound_on_environments(releases):
    count, first_bad = releases
    tried = {0, count - 1}

    def position(low, middle, high):
        assert middle not in tried
        tried.add(middle)
        return float(middle >= first_bad)

    assert narrow(range(count), position) == (first_bad - 1, first_bad)
    assert len(tried) <= math.ceil(math.log2(count)) + 4


@given(ranges(), st.sets(st.integers(1, 298), max_size=200))
def test_skipping_ends_at_the_nearest_pair_that_can_be_tested(releases, broken):
    count, first_bad = releases
    testable = [index for index in range(count) if index not in broken or index == count - 1]
    found = narrow(range(count), lambda _, i, __: None if i in broken else float(i >= first_bad))
    assert found == (
        max(index for index in testable if index < first_bad),
        min(index for index in testable if index >= first_bad),
    )


@given(st.lists(st.booleans(), max_size=60))
def test_among_many_changes_a_real_one_is_found(between):
    bad = [False, *between, True]
    low, high = narrow(range(len(bad)), lambda _, middle, __: float(bad[middle]))
    assert (high - low, bad[low], bad[high]) == (1, False, True)


@given(ranges(), st.randoms(use_true_random=False))
def test_a_step_is_found_through_noise(releases, random):
    count, first_bad = releases
    level = [(index >= first_bad) + random.uniform(-0.1, 0.1) for index in range(count)]

    def position(low, middle, high):
        return (level[middle] - level[low]) / (level[high] - level[low])

    assert narrow(range(count), position) == (first_bad - 1, first_bad)


AXES = ["python", "torch", "pillow", "jpeg", "simd", "env"]
causes = st.frozensets(st.sampled_from(AXES), min_size=1)


@given(causes)
def test_axes_that_are_needed_together_are_all_blamed(cause):
    tried = []
    found = blame(AXES, lambda moved: tried.append(moved) or float(cause <= moved))
    assert (found.axes, found.exact, found.separately) == (cause, True, False)
    assert len(tried) == len(set(tried)) <= 3 * len(AXES)
    assert found.steps
    assert all(cause <= after and not cause <= before for before, after in found.steps)


@given(causes)
def test_axes_that_each_suffice_are_all_blamed(cause):
    found = blame(AXES, lambda moved: float(bool(cause & moved)))
    assert (found.axes, found.separately) == (cause, len(cause) > 1)


@given(st.sampled_from(AXES), st.sampled_from(AXES))
def test_an_axis_that_only_lets_the_cell_exist_is_cleared(cause, companion):
    def position(moved):
        return None if cause in moved and companion not in moved else float(cause in moved)

    found = blame(AXES, position)
    assert (found.axes, found.exact) == ({cause}, True)


def test_axes_that_cannot_move_apart_give_a_range():
    def position(moved):
        return None if ("python" in moved) != ("torch" in moved) else float("torch" in moved)

    found = blame(["python", "torch", "env"], position)
    assert (found.axes, found.exact) == ({"python", "torch"}, False)


def test_a_small_share_of_a_slowdown_is_not_blamed():
    shares = {"pillow": 0.9, "jpeg": 0.1}
    assert blame(list(shares), lambda moved: sum(map(shares.get, moved))).axes == {"pillow"}
