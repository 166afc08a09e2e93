"""The one rule that picks a winner: the smallest change that is as fast as the best.

The fastest of many noisy times is often only the luckiest. So times say which candidates are good
enough, and a fixed order picks among those. Two runs then give the same advice.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)

# Takes the best candidate and the smaller changes. Returns those that are as fast, in their order.
TieTest = Callable[[T, Sequence[T]], Iterable[T]]


def pick_winner(
    times: Mapping[T, float],
    size: Callable[[T], tuple[int, ...]],
    ties: TieTest[T],
    is_allowed: Callable[[T], bool] = lambda candidate: True,
) -> T | None:
    """Return the smallest change that is as fast as the best, or None if none is allowed.

    `size` says how large each change is, and must not depend on its time.
    """
    fastest_first = sorted(times, key=lambda candidate: times[candidate])
    best = next(filter(is_allowed, fastest_first), None)
    if best is None:
        return None
    smallest_first = sorted(times, key=size)
    smaller = smallest_first[: smallest_first.index(best)]
    return next(filter(is_allowed, ties(best, smaller)), best)


def within(times: Mapping[T, float], margin: float) -> TieTest[T]:
    """Return a test for times with no verdicts: at most `margin` slower than the best is a tie."""

    def ties(best: T, others: Sequence[T]) -> list[T]:
        return [other for other in others if times[other] <= times[best] * (1 + margin)]

    return ties
