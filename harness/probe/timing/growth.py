"""Measure the memory that each call of a function keeps."""

from __future__ import annotations

import gc
import time
from typing import Callable

from .usage import heap_bytes, resident_bytes

PARTS = 3
MOST_CALLS_IN_PART = 1024
MOST_BYTES = 256 << 20
# Growth gets longer to show its end, as that of a cache with a limit.
SECONDS, SECONDS_IF_GROWING = 0.5, 3.0
# Each meter, and the growth in one part that it can show by chance.
_METERS = ((heap_bytes, 16 << 10), (resident_bytes, 64 << 10))
# Growth up to this, for each call, is not looked into.
LEAST_BYTES = 64
# This many calls with no growth show that there is none.
ENOUGH_CALLS = 48


def is_flat(before: list[int], calls: int) -> bool:
    """Tell whether enough calls were made since these levels, and memory has not grown."""
    if calls < ENOUGH_CALLS or resident_bytes(exact=False) is None:
        return False
    limits = (max(LEAST_BYTES * calls, chance // 2) for _, chance in _METERS)
    return all(now - then <= limit for then, now, limit in zip(before, memory_levels(), limits))


def growth_per_call(call: Callable[[], object]) -> int | None:
    """Return the bytes, or 0 unless memory grew in each of the last three series of calls."""
    if resident_bytes() is None:
        return None
    gc.freeze()  # Then a collection takes no time, even with torch.
    try:
        return _measure(call)
    finally:
        gc.unfreeze()


def _measure(call: Callable[[], object]) -> int:
    start, first, calls = time.monotonic(), memory_levels(), 1
    while True:
        began, levels = time.monotonic(), [memory_levels()]
        for _ in range(PARTS):
            for _ in range(calls):
                call()
            levels.append(memory_levels())
        steps = [sorted(b - a for a, b in zip(own, own[1:])) for own in zip(*levels)]
        steady = [own[1] for own, (_, chance) in zip(steps, _METERS) if own[0] > chance]
        # Memory may grow in rare steps, so that only a longer series has one in each part.
        stepped = any(sum(own) > PARTS * chance for own, (_, chance) in zip(steps, _METERS))
        growing = stepped or any(own[0] > LEAST_BYTES * calls for own in steps)
        # The next series is twice as long. Stop if it would be too much.
        now, gained = time.monotonic(), max(map(sum, steps))
        too_long = now - start + 2 * (now - began) > (SECONDS_IF_GROWING if growing else SECONDS)
        too_large = max(b - a for a, b in zip(first, levels[-1])) + 2 * gained > MOST_BYTES
        if too_long or too_large or calls >= (MOST_CALLS_IN_PART if growing else 32):
            return max(steady, default=0) // calls
        calls *= 2


def memory_levels() -> list[int]:
    gc.collect()
    return [meter() or 0 for meter, _ in _METERS]
