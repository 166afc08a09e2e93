"""Judge the readings of one process: does it leak, and does it copy what it shared?"""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ...protocol.audit import Evidence
from .readings import PAGE_BYTES, MemoryReading

MIB = 2**20
# A process must grow by this much in an epoch. Less harms nobody.
LEAST_LEAK, LEAST_COPIES = 32 * MIB, 48 * MIB
# A leak is believed once this much of it is seen, and sooner if a container shows it too.
SEEN_LEAK, SEEN_IN_A_CONTAINER = 32 * MIB, 2 * MIB
# Python and the libraries copy a few pages too, so fewer than this are not projected.
NOISE_PAGES = 128
# The first fifth of the samples is warm-up. The rest is split into this many windows.
WINDOWS = 4
FEWEST_READINGS = 6
# Before this many samples, copies of this size are a reason to read on.
EARLY_SAMPLES, SUSPECT_COPIES = 256, 4 * MIB


class GrowthVerdict(NamedTuple):
    evidence: list[Evidence]
    is_decided: bool
    # Whether it has grown to the end, so that more readings are worth their time.
    is_rising: bool


def judge(
    readings: Sequence[MemoryReading], epoch_samples: int | None, workers: int
) -> GrowthVerdict:
    """`workers` is the number of processes that share the epoch, or 0 for the main process."""
    if len(readings) < 2:
        return GrowthVerdict([], is_decided=False, is_rising=False)
    last = readings[-1]
    own_samples = epoch_samples / max(1, workers) if epoch_samples else last.samples
    samples_left = max(0, own_samples - last.samples)

    rate = _steady_rate(readings)
    is_rising = rate * last.samples >= SEEN_IN_A_CONTAINER
    is_filling = is_rising and bool(last.holder and last.holder.has_limit)
    seen_enough = rate * last.samples >= (SEEN_IN_A_CONTAINER if last.holder else SEEN_LEAK)
    leaked = rate * (last.samples + samples_left)
    # With no end to the epoch, any leak is too large some day.
    leaks = seen_enough and not is_filling and (leaked >= LEAST_LEAK or not epoch_samples)

    copies_to_come = _copies_to_come(readings, samples_left)
    copies_so_far = PAGE_BYTES * sum(_copied(readings[0], last).values())
    copied = copies_so_far + copies_to_come

    figures = {
        "workers": workers,
        "samples_read": last.samples,
        "start_bytes": readings[0].private_bytes,
    }
    if epoch_samples:
        to_come = copies_to_come + (rate * samples_left if leaks else 0)
        # The last reading may be from a later epoch.
        at_end = next((each for each in readings if each.samples >= own_samples), last)
        figures["end_bytes"] = round(at_end.private_bytes + to_come)
    evidence = []
    if leaks:
        evidence.append(_evidence("leak", {**figures, "sample_bytes": round(rate)}))
        if last.holder:
            evidence[0].update({"detail": last.holder.name, "object_class": last.holder.kind})
    if copied >= LEAST_COPIES:
        evidence.append(_evidence("copy-on-write", {**figures, "copied_bytes": round(copied)}))
    may_leak = is_rising and not leaks and leaked >= LEAST_LEAK
    # A few large samples show only a few of the regions that the epoch will copy.
    at_this_pace = copies_so_far * own_samples / last.samples
    is_early = last.samples < min(EARLY_SAMPLES, own_samples / 2)
    may_copy = (
        is_early and copies_so_far >= SUSPECT_COPIES and copied < LEAST_COPIES <= at_this_pace
    )
    is_decided = len(readings) >= FEWEST_READINGS and not may_leak and not may_copy
    return GrowthVerdict(evidence, is_decided, is_rising or copied >= LEAST_COPIES)


def _evidence(cause: str, figures: dict[str, int]) -> Evidence:
    return Evidence(kind="memory-growth", between="", figures=dict(figures), cause=cause)


def _steady_rate(readings: Sequence[MemoryReading]) -> float:
    """Return the bytes that each sample adds, or 0 unless every window adds its share.

    A window counts with its lowest reading, since a large batch may be held at any one of them.
    """
    total = readings[-1].samples
    lowest: dict[int, MemoryReading] = {}
    for reading in readings:
        window = (WINDOWS + 1) * (reading.samples - 1) // total
        if window and (window not in lowest or reading.held_bytes < lowest[window].held_bytes):
            lowest[window] = reading
    points = list(lowest.values())
    if len(points) < WINDOWS:
        return 0
    overall = _rate(points[0], points[-1])
    slowest = min(map(_rate, points, points[1:]))
    if slowest < overall / 3:
        return 0
    return max(0, overall)


def _rate(first: MemoryReading, second: MemoryReading) -> float:
    return (second.held_bytes - first.held_bytes) / (second.samples - first.samples)


def _copied(first: MemoryReading, second: MemoryReading) -> dict[str, int]:
    """Return the pages of each region that were copied between two readings."""
    return {
        region: max(0, pages - second.shared_pages.get(region, 0))
        for region, pages in first.shared_pages.items()
    }


def _copies_to_come(readings: Sequence[MemoryReading], samples_left: float) -> float:
    """Predict the bytes that the rest of the epoch copies, from the last half of the readings.

    Reading a Python object writes its reference count, and so copies its page. Shuffled samples
    hit pages at random, so each region loses the same share of what is left in each period.
    Samples in order sweep through the pages at a constant pace.
    """
    last = readings[-1]
    half = min(readings[:-1], key=lambda each: abs(each.samples - last.samples / 2))
    copied = _copied(half, last)
    if sum(copied.values()) < NOISE_PAGES:
        return 0
    periods = samples_left / (last.samples - half.samples)
    if not last.is_shuffled:
        return PAGE_BYTES * min(periods * sum(copied.values()), sum(last.shared_pages.values()))
    pages = 0.0
    for region, lost in copied.items():
        kept_share = 1 - lost / half.shared_pages[region]
        pages += last.shared_pages.get(region, 0) * (1 - kept_share**periods)
    return PAGE_BYTES * pages
