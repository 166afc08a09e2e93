"""The smallest change that is as fast as the best."""

from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.advice.winner import pick_winner, within

TIMES = st.lists(st.floats(0.5, 2), min_size=1, max_size=8).map(lambda own: dict(enumerate(own)))


def winner(times, **options):
    """Each candidate is a number, which is also the size of its change."""
    return pick_winner(times, lambda size: (size,), within(times, 0.05), **options)


@given(TIMES)
def test_the_winner_is_as_fast_as_the_best_and_no_smaller_change_is(times):
    limit = min(times.values()) * 1.05
    assert winner(times) == min(size for size, time in times.items() if time <= limit)


def test_what_is_not_allowed_neither_wins_nor_sets_the_pace():
    times = {0: 1.03, 1: 1.04, 2: 1.0, 3: 0.5}
    assert winner(times, is_allowed=lambda size: size in (1, 2)) == 1


def test_there_is_no_winner_without_an_allowed_candidate():
    assert winner({}) is None
    assert winner({0: 1.0}, is_allowed=lambda size: False) is None
