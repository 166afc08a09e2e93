"""Count a case's rare slow calls. A trimmed mean would drop them as if they were outside load."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from harness.analysis.timing.trimming import trimmed_mean
from harness.results.blocks import Blocks, BlockSeries

# Slow calls that add less than this to a round may be the machine's.
LEAST_SHARE = 0.1


def slow_shares(all_series: Iterable[tuple[int, BlockSeries]], clock: str) -> dict[int, float]:
    """Return the share that slow calls add to the time of each round."""
    shares: dict[int, list[float]] = defaultdict(list)
    for number, series in all_series:
        shares[number].append(_slow_share(series, clock))
    return {number: sum(own) / len(own) for number, own in shares.items()}


def _slow_share(series: BlockSeries, clock: str) -> float:
    """Return by how much the mean of a call's own time exceeds its trimmed mean."""
    if series.own:
        typical, _ = trimmed_mean([math.log(seconds) for seconds in series.own])
        return fmean(series.own) / math.exp(typical) - 1
    if series.slow_seconds:
        return series.slow_seconds / sum(series.column(clock))
    return 0.0


def recur(shares: Mapping[int, float], fewest_rounds: int = 2) -> bool:
    """Tell whether slow calls add much time in several rounds, and so are not one burst."""
    affected = sum(share > LEAST_SHARE for share in shares.values())
    return affected > 0 and affected >= max(min(fewest_rounds, len(shares)), len(shares) / 3)


def has_slow_calls(blocks: Blocks) -> bool:
    """Tell whether slow calls matter in so many of the rounds so far that they may recur."""
    shares = slow_shares(((number, series) for (number, _), series in blocks.items()), "wall")
    return recur(shares, fewest_rounds=1)


def slow_terms(own: Mapping[int, float], other: Mapping[int, float]) -> dict[int, float]:
    """Return what to add to each round's log ratio. Slow calls count on both sides or neither."""
    if not (recur(own) or recur(other)):
        return {}
    ours, theirs = _log_terms(own), _log_terms(other)
    return {number: ours[number] - theirs[number] for number in ours}


def _log_terms(shares: Mapping[int, float]) -> dict[int, float]:
    """Return a term for each round, such that their mean is the log of the mean factor."""
    mean = fmean(shares.values())
    return {n: math.log1p(mean) + (share - mean) / (1 + mean) for n, share in shares.items()}
