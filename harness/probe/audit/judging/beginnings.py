"""Find repeats in a stream from its beginning alone, where whole epochs cannot be compared."""

from __future__ import annotations

import itertools
from typing import Any, Dict, List, Sequence, Tuple

from ..records import RankRecord, Sample
from . import counting, draws
from .inquiry import Between, Inquiry
from .views import SOURCE, WHOLE, seen, views_of

# So many samples must repeat before that is neither chance nor duplicates in the data.
FEWEST_REPEATS = 12
PINNED_SAMPLES = 64

# The samples of one epoch, by rank and worker.
Lanes = Dict[Tuple[int, int], List[Sample]]


def judge_beginnings(inquiry: Inquiry, single: RankRecord, is_sampled: bool) -> None:
    """`is_sampled` says that it draws samples at random, so that only equal lanes are a fault."""
    if inquiry.traits.resamples:
        _judge_resamplers(inquiry)
        return
    if _judge(inquiry, inquiry.records, single, is_sampled) or is_sampled:
        return
    samples = single.epochs[0].samples
    is_random = any(lane.states for lane in draws.lanes_of(inquiry).values())
    if is_random and SOURCE not in views_of(samples):
        # With the same draws for every sample, equal sources give equal outputs.
        workers = max(1, inquiry.traits.workers)
        records = inquiry.attempt(pinned=True, fewest_samples=PINNED_SAMPLES * workers)
        wanted = PINNED_SAMPLES * workers * inquiry.ranks
        alone = inquiry.single(pinned=True, fewest_samples=wanted)
        if records and alone:
            _judge(inquiry, records, alone, is_sampled)


def shows_a_split(inquiry: Inquiry) -> bool:
    """Tell whether the workers yield different samples even when they all draw the same."""
    if inquiry.traits.resamples:
        return True
    wanted = PINNED_SAMPLES * inquiry.traits.workers
    records = inquiry.attempt(epochs=1, pinned=True, same_start=True, fewest_samples=wanted)
    if not records:
        return False
    epoch = records[0].epochs[0]
    lanes = [lane.samples for lane in (epoch.hidden_lanes or epoch.lanes).values()]
    view = SOURCE if SOURCE in views_of(*lanes) else WHOLE
    parts = [set(seen(lane, view)) for lane in lanes]
    different = sum(map(len, parts))
    return 2 * different > sum(map(len, lanes)) and len(set().union(*parts)) >= 0.99 * different


def _judge_resamplers(inquiry: Inquiry) -> None:
    for between, one, other in draws.pairs(draws.lanes_of(inquiry)):
        if not one.resampler or one.resampler != other.resampler:
            continue
        if between == "epochs":
            inquiry.add("repeated-order", between, "fixed-seed", epochs=2)
        else:
            counts = len(one.samples), len(other.samples)
            figures = {"repeated": min(counts), "read": sum(counts)}
            inquiry.add("repeated-samples", between, "fixed-seed", "", **figures)


def _lanes(records: Sequence[RankRecord], number: int) -> Lanes:
    lanes = {}
    for rank, record in enumerate(records):
        epoch = record.epochs[number]
        for worker, lane in (
            epoch.lanes if len(records) > 1 else epoch.hidden_lanes or epoch.lanes
        ).items():
            lanes[rank, worker] = lane.samples
    return lanes


def _judge(
    inquiry: Inquiry, records: Sequence[RankRecord], single: RankRecord, is_sampled: bool
) -> bool:
    epochs = [_lanes(records, number) for number in (0, 1)]
    first, second = (epoch.samples for epoch in single.epochs[:2])
    shared = views_of(first, second, *epochs[0].values(), *epochs[1].values())
    views = [SOURCE] if SOURCE in shared else [WHOLE]
    # A field that is the same in each epoch may only count the samples.
    views += [
        v for v in shared if SOURCE not in shared and seen(first[:32], v) != seen(second[:32], v)
    ]
    groups: dict[Between, list[tuple[int, int]]] = {
        "workers": [place for place in epochs[0] if place[0] == 0],
        "ranks": [place for place in epochs[0] if place[1] == 0],
    }
    for view, (between, places) in itertools.product(views, groups.items()):
        if len(places) < 2:
            continue
        values = [[seen(lanes.get(place, []), view) for place in places] for lanes in epochs]
        reference, again = seen(first, view), seen(second, view)
        if all(_are_twins(lanes, is_sampled and view >= 0) for lanes in values):
            cause = "fixed-seed" if is_sampled else None
        elif not is_sampled and set(reference) & set(again) and _overlap(values, reference):
            cause = None
        else:
            continue
        read = [value for lane in values[0] for value in lane]
        unsplit = counting.unsplit_cause(inquiry.traits, between, is_indexed=False)
        repeated = sum(len(set(lane)) for lane in values[0]) - len(set(read))
        if cause:
            repeated = min(map(len, values[0])) * (len(places) - 1)
        named = "fixed-seed" if cause else unsplit
        inquiry.add("repeated-samples", between, named, repeated=repeated, read=len(read))
    return inquiry.has("repeated-samples")


def _are_twins(lanes: list[list[Any]], is_drawn_field: bool) -> bool:
    """Tell whether all of them yield the same samples in the same order, and not by chance.

    A field that is drawn at random shows that even if it has few values, as a label has.
    """
    count = min(map(len, lanes))
    first = lanes[0][:count]
    changes = sum(one != other for one, other in zip(first, first[1:]))
    variety = changes if is_drawn_field else len(set(first))
    return variety >= 2 * FEWEST_REPEATS and all(lane[:count] == first for lane in lanes)


def _overlap(epochs: list[list[list[Any]]], reference: list[Any]) -> bool:
    """Tell whether lanes repeat each other, within a length in which one process does not."""
    known: set[Any] = set()
    length = 0
    for length, value in enumerate(reference, 1):
        known.add(value)
        if length - len(known) > max(1, length // 100):
            break
    own = length - len(known)
    for number, lanes in enumerate(epochs):
        parts = [set(lane[: length // len(lanes)]) for lane in lanes]
        repeats = sum(map(len, parts)) - len(set().union(*parts))
        each_shares = all(
            part & set().union(*parts[:n], *parts[n + 1 :]) for n, part in enumerate(parts)
        )
        # The second epoch is shorter. It only rules out two lanes that drew one shard by chance.
        if not each_shares or (number == 0 and repeats < max(FEWEST_REPEATS, 8 * own)):
            return False
    return True
