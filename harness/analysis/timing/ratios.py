"""Reduce blocks to one log ratio for each round, and rounds to an estimate.

Only rounds are independent. The blocks of one round share a process and its memory layout, so
they are never pooled across rounds.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from harness.analysis.timing import student
from harness.analysis.timing.slow_calls import recur, slow_shares, slow_terms
from harness.analysis.timing.trimming import trimmed_mean, variance
from harness.results.blocks import Blocks, BlockSeries

K = TypeVar("K", bound=Hashable)
# A round, a series of it, and the positions of some of its blocks.
_Turns = tuple[int, BlockSeries, Sequence[int]]

# The most that the other cells of a case count for in one cell's variance, in degrees of freedom.
BORROWED_FREEDOM = 6
# Identical cells keep a small difference that no number of rounds averages away.
SYSTEMATIC_ERROR = 0.002
SERIAL_SHARE = 0.9
# A process's random memory layout changes its time by at most this, as a log ratio.
MOST_LUCK = 0.2
# From this many rounds on, one is dropped at each end. Four more rounds drop another.
ROUNDS_TO_TRIM = 6


@dataclass(frozen=True)
class RoundRatios:
    """The log ratio of each round, and the variance that its blocks alone would explain."""

    log_ratios: Sequence[float]
    block_variance: float = 0.0
    # Whether the rounds of unlucky processes are trimmed. See `trims_rounds`.
    trims: bool = False


class _Summary(NamedTuple):
    mean: float
    freedom: int
    # The variance of the mean, times the number of rounds.
    spread: float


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
    """Return the typical time of one call, with its share of the slow ones."""
    if not blocks:
        return None
    turns = [(number, series, range(len(series))) for (number, _), series in blocks.items()]
    if turns[0][1].summed:
        return median(_rates(turns, clock).values())
    times = _pooled(turns, [_log_times(own, clock) for own in turns], "calls")
    typical = median(trimmed_mean(list(map(math.exp, own)))[0] for own in times.values())
    slow = slow_shares((own[:2] for own in turns), clock)
    return typical * (1 + fmean(slow.values())) if recur(slow) else typical


def pair(blocks: Blocks, against: Blocks, clock: str) -> RoundRatios:
    found = by_round(blocks, against, clock).values()
    block_variance = fmean([v for _, v in found]) if found else 0.0
    return RoundRatios([value for value, _ in found], block_variance, trims_rounds(blocks))


def trims_rounds(blocks: Blocks) -> bool:
    """Tell whether the blocks record their own time, as a script's do."""
    return any(series.own for series in blocks.values())


def by_round(blocks: Blocks, against: Blocks, clock: str) -> dict[int, tuple[float, float]]:
    """Return each round's log ratio over the shared turns, and the variance of its blocks."""
    ours: list[_Turns] = []
    theirs: list[_Turns] = []
    for place, series in blocks.items():
        if place not in against:
            continue
        our_turns, their_turns = _shared_turns(series, against[place])
        if our_turns:
            ours.append((place[0], series, our_turns))
            theirs.append((place[0], against[place], their_turns))
    if ours and ours[0][1].summed:
        rates, others = _rates(ours, clock), _rates(theirs, clock)
        return {number: (math.log(rates[number] / others[number]), 0.0) for number in rates}
    log_ratios = [
        list(map(operator.sub, _log_times(own, clock), _log_times(other, clock)))
        for own, other in zip(ours, theirs, strict=True)
    ]
    means = {n: trimmed_mean(own) for n, own in _pooled(theirs, log_ratios, clock).items()}
    if not any(series.own or series.slow_seconds for _, series, _ in (*ours, *theirs)):
        return means
    slow = slow_terms(*(slow_shares((own[:2] for own in side), clock) for side in (ours, theirs)))
    return {n: (mean + slow.get(n, 0), spread) for n, (mean, spread) in means.items()}


def _pooled(
    turns: Sequence[_Turns], logs: Sequence[list[float]], weight: str
) -> dict[int, list[float]]:
    """Pool the log values of each round's turns, as values for a whole pass over the inputs.

    Each part of the inputs has a level of its own, from all rounds. A value keeps its distance
    from that level, and is moved to the mean of the levels, weighted by the column `weight`.
    """
    by_part: dict[tuple[int, int], list[tuple[int, float, float]]] = defaultdict(list)
    rounds: dict[int, list[float]] = defaultdict(list)
    for (number, series, places), values in zip(turns, logs, strict=True):
        if series.parts == 1:
            rounds[number] += values
            continue
        numbers, weights = series.column("turn"), series.column(weight)
        for place, value in zip(places, values, strict=True):
            part = int(numbers[place]) % series.parts
            by_part[series.parts, part].append((number, value, weights[place]))
    levels = {key: trimmed_mean([v for _, v, _ in own])[0] for key, own in by_part.items()}
    sizes = {key: median(w for _, _, w in own) for key, own in by_part.items()}
    for key, own in by_part.items():
        whole = [other for other in levels if other[0] == key[0]]
        mean = fmean([math.exp(levels[k]) for k in whole], [sizes[k] or 1e-9 for k in whole])
        shift = math.log(mean) - levels[key]
        for number, value, _ in own:
            rounds[number].append(value + shift)
    return rounds


def _rates(turns: Iterable[_Turns], clock: str) -> dict[int, float]:
    """Return the total time over the total calls, for each round."""
    spent: dict[int, float] = defaultdict(float)
    calls: dict[int, float] = defaultdict(float)
    for number, series, places in turns:
        times, counts = series.column(clock), series.column("calls")
        spent[number] += sum(times[place] for place in places)
        calls[number] += sum(counts[place] for place in places)
    return {number: max(spent[number], 1e-9) / calls[number] for number in spent}


def _log_times(turns: _Turns, clock: str) -> list[float]:
    _, series, places = turns
    values = series.log_times(clock)
    return values if isinstance(places, range) else [values[place] for place in places]


def _shared_turns(own: BlockSeries, other: BlockSeries) -> tuple[Sequence[int], Sequence[int]]:
    """Return the positions, in each series, of the turns that both took."""
    ours, theirs = own.column("turn"), other.column("turn")
    if ours == theirs:
        return range(len(ours)), range(len(ours))
    shared = sorted(set(ours) & set(theirs))
    return list(map(ours.index, shared)), list(map(theirs.index, shared))


def estimate(samples: Mapping[K, RoundRatios]) -> dict[K, Estimate]:
    """Return a moderated t estimate for each cell of one case.

    A few rounds say little about a variance, so each cell's is drawn towards that of the others.
    They share the baseline's noise, so they count for half.
    """
    summaries = {
        name: _summarize(sample) for name, sample in samples.items() if len(sample.log_ratios) > 1
    }
    all_freedom = sum(own.freedom for own in summaries.values())
    all_squares = sum(own.freedom * own.spread for own in summaries.values())
    estimates = {}
    for name, sample in samples.items():
        rounds = len(sample.log_ratios)
        if rounds == 1:
            estimates[name] = Estimate(sample.log_ratios[0], 1)
        if rounds < 2:
            continue
        mean, freedom, spread = summaries[name]
        borrowed = min(BORROWED_FREEDOM, (all_freedom - freedom) / 2)
        if borrowed:
            others = (all_squares - freedom * spread) / (all_freedom - freedom)
            spread = (freedom * spread + borrowed * others) / (freedom + borrowed)
        error = math.sqrt(max(spread, sample.block_variance) / rounds + SYSTEMATIC_ERROR**2)
        estimates[name] = Estimate(mean, rounds, error, freedom + borrowed)
    return estimates


def _summarize(sample: RoundRatios) -> _Summary:
    """Average the rounds.

    A process may be fast or slow by its memory layout alone, so the most extreme rounds may be
    dropped. If any round is further from the mean than layout can explain, all are kept.
    """
    values = sample.log_ratios
    cut = 1 + (len(values) - ROUNDS_TO_TRIM) // 4
    if sample.trims and cut:
        mean, mean_variance = trimmed_mean(values, cut)
        if all(abs(value - mean) <= MOST_LUCK for value in values):
            return _Summary(mean, len(values) - 2 * cut - 1, mean_variance * len(values))
    return _Summary(fmean(values), len(values) - 1, variance(values))
