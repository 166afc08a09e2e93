"""Compare two profiles: which functions moved beyond noise, and the boxes of a flame graph."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from harness.probe.protocol.timing import StackProfile
from harness.results.why import Box, MovedFunction

# A function has moved if it did so by this many standard errors. Hundreds may be looked at.
ERRORS = 4.0
# Few functions are large enough to make this share of the whole change, so they need less proof.
MAIN_SHARE, MAIN_ERRORS = 1 / 3, 3.0
# It must also have moved by this share of a call. A box must be this wide on one side.
LEAST_SHARE = 0.01
MOST_FUNCTIONS = 10
# The name of time that is in none of the case's libraries.
ELSEWHERE = ("(Python itself)", "")

Function = tuple[str, str]
CallStack = tuple[Function, ...]


@dataclass(frozen=True)
class ProfileSide:
    """The samples of each stack in each period, and the seconds that one call took when timed."""

    stacks: dict[CallStack, NDArray[np.float64]]
    seconds: float

    @property
    def total(self) -> NDArray[np.float64]:
        return np.asarray(np.sum(list(self.stacks.values()), axis=0))


class _OwnTimes:
    """The seconds in each function itself, and how far they can be trusted."""

    def __init__(self, side: ProfileSide) -> None:
        own: dict[Function, NDArray[np.float64]] = {}
        for stack, samples in side.stacks.items():
            own[stack[-1]] = own.get(stack[-1], 0) + samples
        total, counts = side.total, np.array(list(own.values()))
        shares, by_period = counts.sum(1) / total.sum(), counts[:, total > 0] / total[total > 0]
        periods = by_period.shape[1]
        seen = by_period.var(1, ddof=1) / periods if periods > 1 else np.zeros_like(shares)
        # On a busy machine samples come in bursts, so they count as fewer independent ones.
        spread = float((shares * (1 - shares)).sum())
        self._samples = min(total.sum(), spread / seen.sum() if seen.any() else math.inf)
        self._whole = side.seconds
        self._seen = dict(zip(own, (seen * side.seconds**2).tolist(), strict=True))
        self.seconds: dict[Function, float] = dict(
            zip(own, (shares * side.seconds).tolist(), strict=True)
        )

    def variance(self, function: Function, seconds: float) -> float:
        """Return the variance of a function's measured time, if its true time is `seconds`."""
        expected = seconds * max(0.0, self._whole - seconds) / float(self._samples)
        return float(max(expected, self._seen.get(function, 0.0)))


def joined(first: StackProfile, second: StackProfile) -> StackProfile:
    """Return one profile with the periods of both."""
    before, after = ([0.0] * len(each["stacks"][0]["samples"]) for each in (first, second))
    padded = [(stack["frames"], stack["samples"] + after) for stack in first["stacks"]]
    padded += [(stack["frames"], before + stack["samples"]) for stack in second["stacks"]]
    return {
        "stacks": [{"frames": frames, "samples": samples} for frames, samples in padded],
        "stripped": sorted({*first["stripped"], *second["stripped"]}),
    }


def sides(
    profiles: tuple[StackProfile, StackProfile], seconds: tuple[float, float]
) -> tuple[ProfileSide, ProfileSide]:
    """Pair each profile with the time of one call.

    If a library has no symbols on either side, all its functions count as one on both sides.
    """
    stripped = {library for profile in profiles for library in profile["stripped"]}

    def side(profile: StackProfile, time: float) -> ProfileSide:
        stacks: dict[CallStack, NDArray[np.float64]] = {}
        for stack in profile["stacks"]:
            named = [(lib if lib in stripped else name, lib) for name, lib in stack["frames"]]
            # A run of equal frames counts as one.
            key = tuple(function for function, _ in groupby(named)) or (ELSEWHERE,)
            stacks[key] = stacks.get(key, 0) + np.array(stack["samples"], float)
        return ProfileSide(stacks, time)

    return side(profiles[0], seconds[0]), side(profiles[1], seconds[1])


def moved_functions(
    before: ProfileSide, after: ProfileSide, ratio_error: float
) -> list[MovedFunction]:
    """List the functions whose own time moved beyond noise, the largest change first.

    `ratio_error` is the relative standard error of the ratio of the two times.
    """
    first, second = _OwnTimes(before), _OwnTimes(after)
    least, whole = LEAST_SHARE * max(before.seconds, after.seconds), after.seconds - before.seconds
    moved: list[MovedFunction] = []
    for function in first.seconds | second.seconds:
        old, new = (side.seconds.get(function, 0.0) for side in (first, second))
        sampling = sum(side.variance(function, (old + new) / 2) for side in (first, second))
        error = math.sqrt(sampling + (ratio_error * min(old, new)) ** 2)
        is_main = abs(whole) > least and (new - old) / whole > MAIN_SHARE
        needed_errors = MAIN_ERRORS if is_main else ERRORS
        if abs(new - old) > max(needed_errors * error, least):
            name, library = function
            moved.append({"function": name, "library": library, "before": old, "after": new})
    moved.sort(key=lambda row: -abs(row["after"] - row["before"]))
    return moved[:MOST_FUNCTIONS]


def flame(before: ProfileSide, after: ProfileSide) -> list[Box]:
    """List the boxes of both flame graphs, each before those of the functions that it calls."""
    times: dict[CallStack, list[float]] = defaultdict(lambda: [0.0, 0.0])
    own: dict[CallStack, float] = defaultdict(float)
    for index, side in enumerate((before, after)):
        each = side.seconds / float(side.total.sum())
        for stack, samples in side.stacks.items():
            seconds = float(samples.sum()) * each
            own[stack] += seconds if index else -seconds
            for depth in range(len(stack)):
                times[stack[: depth + 1]][index] += seconds
    least = LEAST_SHARE / 4 * max(before.seconds, after.seconds)

    def boxes() -> Iterator[Box]:
        for stack in sorted(stack for stack in times if max(times[stack]) >= least):
            (name, library), (old, new) = stack[-1], times[stack]
            place = MovedFunction(function=name, library=library, before=old, after=new)
            yield {**place, "depth": len(stack) - 1, "own_change": own[stack]}

    return list(boxes())
