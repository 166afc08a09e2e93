"""Find the draws and the order that a stream repeats."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from ...protocol.audit import FindingCause
from ..records import Epoch, RankRecord
from . import draws
from .inquiry import Inquiry
from .views import SOURCE, is_lively, is_naming, paired, seen, views_of

MOST_SUSPECTS = 4
COMPARED_SAMPLES = 64
FEWEST_CHANGED = 4
# A stream that shuffles only its few shards may have the same order in some epochs by chance.
CONFIRMING_EPOCHS = 8
SALTED_SHARE = 0.15


def judge_draws(inquiry: Inquiry, single: RankRecord | None) -> None:
    traits, first = inquiry.traits, inquiry.epoch(0)[0]
    shared = draws.shared_generators(inquiry)
    if not traits.workers and SOURCE not in views_of(first.samples):
        # One process that makes up the same data in each epoch does so on purpose.
        shared = {path: [each for each in shared[path] if each != "epochs"] for path in shared}
    suspects = [path for path, betweens in shared.items() if betweens][:MOST_SUSPECTS]
    pinned = None
    for path in suspects:
        if not draws.is_albumentations(path, traits):
            pinned = pinned or _pinned(inquiry, None)
            if not _has_other_values(pinned, _pinned(inquiry, path)):
                continue
        for between in shared[path]:
            draws.add_shared(inquiry, between, path)
    if single and traits.has_epochs and traits.workers:
        alone, changed_alone = paired(single.epochs[0].samples, single.epochs[1].samples)
        here, changed_here = _paired_lanes(first, inquiry.epoch(1)[0])
        if changed_alone >= max(FEWEST_CHANGED, alone / 3) and here >= 24 and not changed_here:
            draws.add_shared(inquiry, "epochs")


def _paired_lanes(one: Epoch, other: Epoch) -> tuple[int, int]:
    lanes = one.lanes.keys() & other.lanes.keys()
    counts = [paired(one.lanes[each].samples, other.lanes[each].samples) for each in lanes]
    is_same = all(
        {s.fields for s in other.lanes[each].samples[:24]} & {s.fields for s in one.samples}
        for each in lanes
    )
    return sum(count for count, _ in counts) if is_same else 0, sum(n for _, n in counts)


def _pinned(inquiry: Inquiry, free: str | None) -> Epoch | None:
    workers = min(1, inquiry.traits.workers)
    records = inquiry.attempt(
        workers=workers, epochs=1, pinned=True, free=free, fewest_samples=COMPARED_SAMPLES
    )
    return records[0].epochs[0] if records else None


def _has_other_values(pinned: Epoch | None, freed: Epoch | None) -> bool:
    """Tell whether the generator that was left free changes samples, and not only their order."""
    if not pinned or not freed:
        return False
    one, other = ((each.hidden_lanes or each.lanes).get(0) for each in (pinned, freed))
    if not one or not other:
        return False
    # In a batch, a sample's draws depend on its place.
    return paired(one.samples, other.samples, by_name=not one.is_batched)[1] >= FEWEST_CHANGED


def judge_order(inquiry: Inquiry, single: RankRecord) -> None:
    first, second = inquiry.records[0].epochs[:2]
    reference = single.epochs[0]
    views = views_of(first.samples, second.samples, reference.samples)
    views = [view for view in views if _have_one_order([first, second], view)]
    if not views or inquiry.has("repeated-order"):
        return
    traits = inquiry.traits
    cause: FindingCause = draws.epoch_cause(traits)
    shuffled = [view for view in views if _is_reordered(reference, single.epochs[1], view)]
    if not shuffled:
        seconds = inquiry.share(SALTED_SHARE)
        most = len(reference.samples)
        salted = inquiry.single(epochs=1, salted=True, seconds=seconds, most_samples=most)
        shuffled = [v for v in views if salted and _is_reordered(reference, salted.epochs[0], v)]
        cause = "fixed-seed"
        if traits.has_set_epoch and not traits.calls_set_epoch:
            cause = "no-set-epoch"
    more = inquiry.attempt(epochs=CONFIRMING_EPOCHS) if shuffled else None
    if more and any(_have_one_order(more[0].epochs, view) for view in shuffled):
        inquiry.add("repeated-order", "epochs", cause, epochs=CONFIRMING_EPOCHS)


def _have_one_order(epochs: Sequence[Epoch], view: int) -> bool:
    if any(epoch.lanes.keys() != epochs[0].lanes.keys() for epoch in epochs):
        return False
    compared = []
    for worker in epochs[0].lanes:
        runs = [epoch.lanes[worker].samples for epoch in epochs]
        if view not in views_of(*runs):
            return False
        count = min(map(len, runs))
        orders = [seen(run[:count], view) for run in runs]
        if orders.count(orders[0]) < len(orders):
            return False
        compared += orders[0]
    return is_lively(compared)


def _is_reordered(one: Epoch, other: Epoch, view: int) -> bool:
    """Tell whether the same samples come in another order. Made-up data has other samples."""
    if view not in views_of(one.samples, other.samples):
        return False
    first, second = seen(one.samples, view), seen(other.samples, view)
    count = min(len(first), len(second))
    if first[:count] == second[:count]:
        return False
    if view == SOURCE or (one.ended and other.ended and Counter(first) == Counter(second)):
        return True
    places = {value: place for place, value in enumerate(first)}
    moved = sum(places.get(value, place) != place for place, value in enumerate(second))
    return is_naming(first) and len(set(first)) == len(first) and moved >= FEWEST_CHANGED
