"""Reduce blocks to one log ratio for each round, and rounds to an estimate.

Only rounds are independent. The blocks of one round share a process and its memory layout, so
they are never pooled across rounds.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import TypeVar

from harness.analysis import student
from harness.results.blocks import Blocks, BlockSeries

K = TypeVar("K", bound=Hashable)

# The most that the other cells of a case count for in one cell's variance, in degrees of freedom.
BORROWED_FREEDOM = 6
# Identical cells keep a small difference that no number of rounds averages away.
SYSTEMATIC_ERROR = 0.002
SERIAL_SHARE = 0.9


@dataclass(frozen=True)
class Sample:
    """The log ratio of each round, and the variance that its blocks alone would explain."""

    log_ratios: Sequence[float]
    block_variance: float = 0.0


@dataclass(frozen=True)
class Estimate:
    log_ratio: float
    rounds: int
    # These need two rounds.
    error: float | None = None
    freedom: float = 0

    @property
    def ratio(self) -> float:
        return math.exp(self.log_ratio)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Return the uncorrected 95% interval of the ratio."""
        if self.error is None:
            return None, None
        half = student.quantile(self.freedom, 0.975) * self.error
        return math.exp(self.log_ratio - half), math.exp(self.log_ratio + half)


def choose_clock(cells: Iterable[Blocks]) -> str:
    """Choose CPU time, which ignores other processes, if each cell ran one thread with no waits."""
    shares = [
        sum(series.serial for series in blocks.values()) / sum(map(len, blocks.values()))
        for blocks in cells
        if blocks
    ]
    return "cpu" if shares and min(shares) >= SERIAL_SHARE else "wall"


def seconds(blocks: Blocks, clock: str) -> float | None:
    """Return the typical time of one call."""
    rounds: dict[int, list[float]] = defaultdict(list)
    for (number, _), series in blocks.items():
        every = range(len(series))
        if series.summed:
            rounds[number].append(_rate(series, every, clock))
            continue
        times, calls = list(map(math.exp, series.log_times(clock))), series.column("calls")
        parts = [(own, calls[own[0]]) for own in _by_part(series, every)]
        typical = [_trimmed_mean([times[place] for place in own])[0] for own, _ in parts]
        rounds[number].append(fmean(typical, [weight for _, weight in parts]))
    return median(map(fmean, rounds.values())) if rounds else None


def pair(blocks: Blocks, against: Blocks, clock: str) -> Sample:
    found = by_round(blocks, against, clock).values()
    return Sample([value for value, _ in found], fmean([v for _, v in found]) if found else 0.0)


def by_round(blocks: Blocks, against: Blocks, clock: str) -> dict[int, tuple[float, float]]:
    """Return each round's log ratio over the shared turns, and the variance of its blocks."""
    rounds: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for place, series in blocks.items():
        if place in against and (found := _log_ratio(series, against[place], clock)):
            rounds[place[0]].append(found)
    return {
        number: (sum(r for r, _ in own) / len(own), sum(v for _, v in own) / len(own) ** 2)
        for number, own in rounds.items()
    }


def _log_ratio(own: BlockSeries, other: BlockSeries, clock: str) -> tuple[float, float] | None:
    """Compare the same images with each other. Then weight each image by the time that it takes."""
    ours, theirs = _shared_turns(own, other)
    if len(ours) < own.parts:
        return None
    if own.summed:
        return math.log(_rate(own, ours, clock) / _rate(other, theirs, clock)), 0.0
    times, reference = own.log_times(clock), other.log_times(clock)
    parts = list(zip(_by_part(own, ours), _by_part(other, theirs), strict=True))
    means = [
        _trimmed_mean([times[a] - reference[b] for a, b in zip(*part, strict=True)])
        for part in parts
    ]
    if len(means) == 1:
        return means[0]
    spent = other.column(clock)
    weights = [median(spent[place] for place in places) for _, places in parts]
    ratio = fmean([math.exp(mean) for mean, _ in means], weights)
    squares = sum(variance * w**2 for (_, variance), w in zip(means, weights, strict=True))
    return math.log(ratio), squares / sum(weights) ** 2


def _shared_turns(own: BlockSeries, other: BlockSeries) -> tuple[Sequence[int], Sequence[int]]:
    """Return the positions, in each series, of the turns that both took."""
    ours, theirs = own.column("turn"), other.column("turn")
    if ours == theirs:
        return range(len(ours)), range(len(ours))
    shared = sorted(set(ours) & set(theirs))
    return list(map(ours.index, shared)), list(map(theirs.index, shared))


def _by_part(series: BlockSeries, places: Sequence[int]) -> list[Sequence[int]]:
    if series.parts == 1:
        return [places]
    turns = series.column("turn")
    parts = ([p for p in places if turns[p] % series.parts == n] for n in range(series.parts))
    return [own for own in parts if own]


def estimate(samples: Mapping[K, Sample]) -> dict[K, Estimate]:
    """Return a moderated t estimate for each cell of one case.

    A few rounds say little about a variance, so each cell's is drawn towards that of the others.
    They share the baseline's noise, so they count for half.
    """
    spreads = {
        name: (len(sample.log_ratios) - 1, _variance(sample.log_ratios))
        for name, sample in samples.items()
        if len(sample.log_ratios) > 1
    }
    all_freedom = sum(freedom for freedom, _ in spreads.values())
    all_squares = sum(freedom * spread for freedom, spread in spreads.values())
    estimates = {}
    for name, sample in samples.items():
        rounds = len(sample.log_ratios)
        if rounds == 1:
            estimates[name] = Estimate(sample.log_ratios[0], 1)
        if rounds < 2:
            continue
        freedom, spread = spreads[name]
        borrowed = min(BORROWED_FREEDOM, (all_freedom - freedom) / 2)
        if borrowed:
            others = (all_squares - freedom * spread) / (all_freedom - freedom)
            spread = (freedom * spread + borrowed * others) / (freedom + borrowed)
        error = math.sqrt(max(spread, sample.block_variance) / rounds + SYSTEMATIC_ERROR**2)
        estimates[name] = Estimate(fmean(sample.log_ratios), rounds, error, freedom + borrowed)
    return estimates


def trimmed(count: int) -> int:
    """Return how many values to drop at each end. A median is unstable if times have two modes."""
    return (count + 5) // 8


def _variance(values: Sequence[float]) -> float:
    """Return the sample variance. `statistics.variance` is too slow for a large report."""
    mean = sum(values) / len(values)
    return math.dist(values, [mean] * len(values)) ** 2 / (len(values) - 1)


def _rate(series: BlockSeries, places: Sequence[int], clock: str) -> float:
    spent, calls = (sum(map(series.column(name).__getitem__, places)) for name in (clock, "calls"))
    return max(spent, 1e-9) / calls


def _trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """Return the trimmed mean and its variance. Trimming removes bursts of load."""
    cut = trimmed(len(values))
    middle = sorted(values)[cut : len(values) - cut]
    if len(middle) < 2:
        return middle[0], 0.0
    clipped = middle + [middle[0], middle[-1]] * cut
    squares = _variance(clipped) * (len(values) - 1)
    return sum(middle) / len(middle), squares / (len(middle) * (len(middle) - 1))
