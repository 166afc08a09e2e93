"""The trimmed mean, which a burst of load does not move."""

import math
from collections.abc import Sequence


def trimmed(count: int) -> int:
    """Return how many values to drop at each end. A median is unstable if times have two modes."""
    return (count + 5) // 8


def variance(values: Sequence[float]) -> float:
    """Return the sample variance. `statistics.variance` is too slow for a large report."""
    mean = sum(values) / len(values)
    return math.dist(values, [mean] * len(values)) ** 2 / (len(values) - 1)


def trimmed_mean(values: Sequence[float], cut: int | None = None) -> tuple[float, float]:
    """Return the mean without `cut` values at each end, and its variance."""
    if cut is None:
        cut = trimmed(len(values))
    middle = sorted(values)[cut : len(values) - cut]
    if len(middle) < 2:
        return middle[0], 0.0
    clipped = middle + [middle[0], middle[-1]] * cut
    squares = variance(clipped) * (len(values) - 1)
    return sum(middle) / len(middle), squares / (len(middle) * (len(middle) - 1))
