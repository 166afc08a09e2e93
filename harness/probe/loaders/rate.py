"""Find the rate of an ordinary epoch, from the whole of it or from its beginning.

Workers deliver in waves of one batch each. A span from the end of one wave to the end of another
has as much prefetched work at both ends, so none of it is free.
"""

from __future__ import annotations

import time
from typing import Any, Callable, Iterable, NamedTuple

# An epoch is read to its end if it takes at most this many spans.
WHOLE_SPANS = 3
# Where the length is not known, the span is this much longer, since the end may be near.
UNKNOWN_SPANS = 2
FEWEST_WAVES = 4


class EpochTime(NamedTuple):
    # What was read, and the time that so many samples take in a whole epoch.
    samples: int
    seconds: float
    batches: int
    # The time until the first batch, and that of the whole epoch. None if no end is known.
    start_seconds: float
    whole_seconds: float | None


class _Mark(NamedTuple):
    seconds: float
    batches: int
    samples: int


def read_epoch(
    batches: Iterable[tuple[Any, int]],
    length: int | None,
    workers: Callable[[], int],
    span: float,
    clock: Callable[[], float] = time.perf_counter,
    most_spans: float = WHOLE_SPANS,
) -> EpochTime:
    """Read for about `span` seconds after the first wave. `length` is the epoch's, in batches.

    Where a span holds only a few waves, read for up to `most_spans` of them.
    """
    start, samples, number, first = clock(), 0, 0, 0.0
    marks: list[_Mark] = []
    for number, (_, size) in enumerate(batches, 1):
        samples += size
        if number == 1:
            first = clock() - start
        wave = max(1, workers())
        if number % wave:
            continue
        marks.append(_Mark(clock() - start, number, samples))
        length = length if length and length >= number else None  # A stream's may be a guess.
        steady = marks[-1].seconds - marks[0].seconds
        enough = span * (1 if length else UNKNOWN_SPANS)
        if steady < (enough if len(marks) > FEWEST_WAVES else most_spans * span):
            continue
        whole = _project(marks, length)
        if not length or (whole.seconds > WHOLE_SPANS * span and length - number > wave):
            seconds = samples * whole.seconds / whole.samples
            return EpochTime(samples, seconds, number, first, whole.seconds if length else None)
    seconds = clock() - start
    return EpochTime(samples, seconds, number, first, seconds)


def _project(marks: list[_Mark], length: int | None) -> _Mark:
    """Add the rest of the epoch at the steady pace. With no length, return that pace alone."""
    first, last = marks[len(marks) // 5], marks[-1]
    pace = _Mark(*(after - before for after, before in zip(last, first)))  # type: ignore[arg-type]
    if not length:
        return pace
    rest = (length - last.batches) / pace.batches
    samples = last.samples + round(rest * pace.samples)
    return _Mark(last.seconds + rest * pace.seconds, length, samples)
