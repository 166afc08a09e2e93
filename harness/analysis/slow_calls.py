"""Count a case's rare slow calls, which trimming would remove as it does a burst of load."""

import math
from collections.abc import Collection
from statistics import fmean

from harness.results.blocks import Blocks

# Slow calls that add less than this to a round may be the machine's.
LEAST_SHARE = 0.03


def slow_shares(blocks: Blocks, clock: str) -> dict[int, float]:
    """Return what slow calls add to the time of each round, if they come in several rounds."""
    if not any(series.slow for series in blocks.values()):
        return {}
    shares = {
        number: sum(own for _, own in series.slow.values()) / sum(series.usual_seconds(clock))
        for (number, _), series in blocks.items()
    }
    affected = sum(share > LEAST_SHARE for share in shares.values())
    return shares if affected >= max(min(2, len(shares)), len(shares) / 3) else {}


def slow_terms(blocks: Blocks, rounds: Collection[int], clock: str) -> dict[int, float]:
    """Return a term for each round, such that their mean is the log of what slow calls add."""
    shares = {n: share for n, share in slow_shares(blocks, clock).items() if n in rounds}
    mean = fmean(shares.values() or [0])
    return {n: math.log1p(mean) + (share - mean) / (1 + mean) for n, share in shares.items()}
