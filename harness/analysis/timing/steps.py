"""Find where a series of nightly log ratios steps to another level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.analysis.timing import student

LogRatios = NDArray[np.float64]

# The chance of a false step anywhere in a whole history.
FALSE_ALARM_RATE = 0.05
# How many nights are compared on each side. One night alone is never a step.
WINDOWS = (2, 3, 5, 10, 30)
# The degrees of freedom that the runs' own errors add to the estimate of the noise.
PRIOR_FREEDOM = 20
# For a run that was too short to have an error.
UNKNOWN_ERROR = 0.03
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class LevelShift:
    """`index` is the first night at the new level."""

    index: int
    before: float
    after: float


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
    """Find the steps. Half of the error rate goes to the few nights on which the lock moved."""
    if len(log_ratios) < 2 * WINDOWS[0]:
        return []
    raw = np.array(log_ratios)
    own = np.array([error or UNKNOWN_ERROR for error in errors])
    # Runners differ by more than one run can measure, so use the scatter between nights too.
    gaps = np.abs(np.diff(raw))
    scatter = _MAD_TO_SIGMA * float(np.median(gaps)) / math.sqrt(2)
    noise = np.maximum(own, max(scatter, float(np.median(own))))
    values, weights = _without_spikes(raw, noise, moved), noise**-2
    level, freedom = FALSE_ALARM_RATE / 2 / len(WINDOWS), PRIOR_FREEDOM + len(raw) / 2
    at_moves, anywhere = (
        -student.quantile(freedom, level / max(1, count) / 2)
        for count in (candidates.at_moves, candidates.anywhere)
    )
    needed = np.where(moved, at_moves, anywhere)

    margin, cuts = math.log1p(threshold), [0, len(raw)]
    pending = [(0, len(raw))]
    while pending:
        start, end = pending.pop()
        scores = _z_scores(values[start:end], weights[start:end], margin) / needed[start:end]
        if scores.max() >= 1:
            cut = start + _place(values[start:end], weights[start:end], int(scores.argmax()))
            cuts.append(cut)
            pending += [(start, cut), (cut, end)]
    return _steps(raw, sorted(cuts), margin)


def _without_spikes(values: LogRatios, noise: LogRatios, moved: Sequence[bool]) -> LogRatios:
    """Replace outliers of up to two nights with the median. Just after a move, only of one."""
    windows = sliding_window_view(np.pad(values, 2, mode="reflect"), 5)
    recent = np.array(moved) | np.array([False, *moved[:-1]])
    middle = np.where(recent, np.median(windows[:, 1:-1], axis=1), np.median(windows, axis=1))
    return np.where(np.abs(values - middle) > 3 * noise, middle, values)


def _z_scores(values: LogRatios, weights: LogRatios, margin: float) -> LogRatios:
    """Return, for each night, the largest z-score of a step that begins on that night."""
    count, nights = len(values), np.arange(len(values))
    mass, total = (np.concatenate(([0], np.cumsum(x))) for x in (weights, weights * values))
    best = np.zeros(count)
    usable = nights[(nights >= WINDOWS[0]) & (nights <= count - WINDOWS[0])]
    for window in WINDOWS:
        for back, ahead in {(WINDOWS[-1], window), (window, WINDOWS[-1])}:
            first, last = np.maximum(usable - back, 0), np.minimum(usable + ahead, count)
            left, right = mass[usable] - mass[first], mass[last] - mass[usable]
            change = (total[last] - total[usable]) / right - (total[usable] - total[first]) / left
            z = np.where(np.abs(change) > margin, np.abs(change) / np.sqrt(1 / left + 1 / right), 0)
            best[usable] = np.maximum(best[usable], z)
    return best


def _place(values: LogRatios, weights: LogRatios, guess: int) -> int:
    """Return the night near the guess at which two levels fit its surroundings best."""
    first, last = max(0, guess - WINDOWS[-2]), min(len(values), guess + WINDOWS[-2])

    def misfit(cut: int) -> float:
        sides = ((values[a:b], weights[a:b]) for a, b in ((first, cut), (cut, last)))
        return sum(float(w @ (v - np.average(v, weights=w)) ** 2) for v, w in sides)

    near = range(max(first + WINDOWS[0], guess - 2), min(last - WINDOWS[0], guess + 2) + 1)
    return min(near, key=misfit)


def _steps(values: LogRatios, cuts: list[int], margin: float) -> list[LevelShift]:
    """Measure the step at each cut, and drop the cuts whose step is within the margin."""
    while True:
        steps = [
            LevelShift(
                cut,
                float(np.median(values[max(start, cut - WINDOWS[-1]) : cut])),
                float(np.median(values[cut : min(end, cut + WINDOWS[-1])])),
            )
            for start, cut, end in zip(cuts, cuts[1:], cuts[2:], strict=False)
        ]
        least = min(steps, key=lambda step: abs(step.after - step.before), default=None)
        if least is None or abs(least.after - least.before) > margin:
            return steps
        cuts.remove(least.index)
