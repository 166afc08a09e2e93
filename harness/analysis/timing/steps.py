"""Find where a series of nightly log ratios steps to another level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.analysis.timing import student

LogRatios = NDArray[np.float64]
Nights = NDArray[np.intp]

# The chance of a false step anywhere in a whole history.
FALSE_ALARM_RATE = 0.05
# How many nights are compared on each side. One night alone is never a step.
WINDOWS = (2, 3, 5, 10, 30)
SHORTEST_WINDOW = WINDOWS[0]
LONGEST_WINDOW = WINDOWS[-1]
# To place a step exactly, fit this many nights on each side, and move it by at most so many.
FITTED_NIGHTS = 10
FURTHEST_SHIFT = 2
# A night is a spike if it is this many standard errors from the median of its neighbours.
SPIKE_ERRORS = 3
# The degrees of freedom that the runs' own errors add to the estimate of the noise.
PRIOR_FREEDOM = 20
# For a run that was too short to have an error.
UNKNOWN_ERROR = 0.03
# For normal noise, the standard deviation is this many median absolute deviations.
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class LevelShift:
    """`index` is the first night at the new level."""

    index: int
    before: float
    after: float

    @property
    def size(self) -> float:
        return abs(self.after - self.before)


@dataclass(frozen=True)
class StepCandidates:
    """How many nights of all series could be steps: any, and those on which the lock moved."""

    anywhere: int
    at_moves: int


def find_steps(
    log_ratios: Sequence[float],
    errors: Sequence[float | None],
    moved: Sequence[bool],
    threshold: float,
    candidates: StepCandidates,
) -> list[LevelShift]:
    """Find the steps that are larger than the threshold, and than noise can explain.

    `errors` has each run's own standard error. `moved` says on which nights the lock moved.
    """
    if len(log_ratios) < 2 * SHORTEST_WINDOW:
        return []
    raw = np.array(log_ratios)
    margin = math.log1p(threshold)
    noise = _noise(raw, errors)
    values = _without_spikes(raw, noise, moved)
    cuts = _cuts(values, noise**-2, _needed_scores(moved, candidates), margin)
    return _large_steps(raw, cuts, margin)


def _noise(values: LogRatios, errors: Sequence[float | None]) -> LogRatios:
    """Estimate the standard error of each night."""
    own = np.array([error or UNKNOWN_ERROR for error in errors])
    # Runners differ by more than one run can measure, so use the scatter between nights too.
    usual_gap = float(np.median(np.abs(np.diff(values))))
    scatter = _MAD_TO_SIGMA * usual_gap / math.sqrt(2)
    least = max(scatter, float(np.median(own)))
    noise: LogRatios = np.maximum(own, least)
    return noise


def _without_spikes(values: LogRatios, noise: LogRatios, moved: Sequence[bool]) -> LogRatios:
    """Replace outliers of up to two nights with the median. Just after a move, only of one."""
    five_nights = sliding_window_view(np.pad(values, 2, mode="reflect"), 5)
    three_nights = five_nights[:, 1:-1]
    moved_the_night_before = np.array([False, *moved[:-1]])
    just_moved = np.array(moved) | moved_the_night_before
    median = np.where(just_moved, np.median(three_nights, axis=1), np.median(five_nights, axis=1))
    is_spike = np.abs(values - median) > SPIKE_ERRORS * noise
    return np.where(is_spike, median, values)


def _needed_scores(moved: Sequence[bool], candidates: StepCandidates) -> LogRatios:
    """Return the z-score that a step needs on each night.

    Half of the false alarm rate goes to the few nights on which the lock moved, so those need less.
    """
    freedom = PRIOR_FREEDOM + len(moved) / 2
    rate_per_window = FALSE_ALARM_RATE / 2 / len(WINDOWS)

    def needed(nights: int) -> float:
        rate_per_night = rate_per_window / max(1, nights)
        return -student.quantile(freedom, rate_per_night / 2)  # A step may go up or down.

    return np.where(moved, needed(candidates.at_moves), needed(candidates.anywhere))


def _cuts(values: LogRatios, weights: LogRatios, needed: LogRatios, margin: float) -> list[int]:
    """Cut the series at its clearest step, and then each piece again. The two ends are cuts too."""
    cuts = [0, len(values)]
    pieces = [(0, len(values))]
    while pieces:
        start, end = pieces.pop()
        piece = slice(start, end)
        scores = _z_scores(values[piece], weights[piece], margin) / needed[piece]
        if scores.max() >= 1:
            cut = start + _best_fit(values[piece], weights[piece], int(scores.argmax()))
            cuts.append(cut)
            pieces += [(start, cut), (cut, end)]
    return sorted(cuts)


def _z_scores(values: LogRatios, weights: LogRatios, margin: float) -> LogRatios:
    """Return, for each night, the largest z-score of a step that begins on that night."""
    count = len(values)
    nights = np.arange(SHORTEST_WINDOW, count - SHORTEST_WINDOW + 1)
    # The sum over any window is the difference of two of these.
    weight_sums = np.concatenate(([0], np.cumsum(weights)))
    value_sums = np.concatenate(([0], np.cumsum(weights * values)))

    def mean_and_variance(starts: Nights, ends: Nights) -> tuple[LogRatios, LogRatios]:
        weight = weight_sums[ends] - weight_sums[starts]
        return (value_sums[ends] - value_sums[starts]) / weight, 1 / weight

    best = np.zeros(count)
    for window in WINDOWS:
        for back, ahead in {(LONGEST_WINDOW, window), (window, LONGEST_WINDOW)}:
            before, variance_before = mean_and_variance(np.maximum(nights - back, 0), nights)
            after, variance_after = mean_and_variance(nights, np.minimum(nights + ahead, count))
            size = np.abs(after - before)
            scores = np.where(size > margin, size / np.sqrt(variance_before + variance_after), 0)
            best[nights] = np.maximum(best[nights], scores)
    return best


def _best_fit(values: LogRatios, weights: LogRatios, guess: int) -> int:
    """Return the night near the guess at which two levels fit its surroundings best."""
    start = max(0, guess - FITTED_NIGHTS)
    end = min(len(values), guess + FITTED_NIGHTS)

    def squared_error(nights: slice) -> float:
        level = np.average(values[nights], weights=weights[nights])
        return float(weights[nights] @ (values[nights] - level) ** 2)

    def misfit(cut: int) -> float:
        return squared_error(slice(start, cut)) + squared_error(slice(cut, end))

    earliest = max(start + SHORTEST_WINDOW, guess - FURTHEST_SHIFT)
    latest = min(end - SHORTEST_WINDOW, guess + FURTHEST_SHIFT)
    return min(range(earliest, latest + 1), key=misfit)


def _large_steps(values: LogRatios, cuts: list[int], margin: float) -> list[LevelShift]:
    """Drop the smallest step and measure the others again, until all are beyond the margin."""
    while steps := _measure_steps(values, cuts):
        smallest = min(steps, key=lambda step: step.size)
        if smallest.size > margin:
            break
        cuts.remove(smallest.index)
    return steps


def _measure_steps(values: LogRatios, cuts: Sequence[int]) -> list[LevelShift]:
    steps = []
    for start, cut, end in zip(cuts, cuts[1:], cuts[2:], strict=False):
        before = values[max(start, cut - LONGEST_WINDOW) : cut]
        after = values[cut : min(end, cut + LONGEST_WINDOW)]
        steps.append(LevelShift(cut, float(np.median(before)), float(np.median(after))))
    return steps
