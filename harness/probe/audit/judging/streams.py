"""Judge a loader that has no indices, by comparing what it delivers with one process."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from ...protocol.audit import FindingCause
from ..records import Epoch, Lane, RankRecord, Sample
from . import counting, stream_draws
from .beginnings import judge_beginnings, shows_a_split
from .inquiry import Between, Inquiry
from .views import SOURCE, is_content, is_naming, seen, views_of

REFERENCE_SHARE = 0.6
OVERTIME_SECONDS = 10.0
# Where samples cannot be told apart, a length may vary by this share, as after a random filter.
LENGTH_TOLERANCE = 0.2


def judge_stream(inquiry: Inquiry) -> None:
    _judge_steps(inquiry)
    single: RankRecord | None = inquiry.records[0]
    if inquiry.ranks > 1 or inquiry.traits.workers:
        single = _reference(inquiry)
        if single is None or not _judge_samples(inquiry, single):
            inquiry.unchecked.append("samples")
            if inquiry.traits.workers > 1 and not shows_a_split(inquiry):
                inquiry.unchecked.append("split")
    counting.judge_second_epoch(inquiry)
    stream_draws.judge_draws(inquiry, single)
    if single and inquiry.traits.has_epochs:
        stream_draws.judge_order(inquiry, single)


def _count(epochs: Sequence[Epoch]) -> int:
    return sum(sum(epoch.sizes) for epoch in epochs)


def _lanes(inquiry: Inquiry) -> int:
    return inquiry.ranks * max(1, inquiry.traits.workers)


def _judge_steps(inquiry: Inquiry) -> None:
    for number in (0, 1):
        epochs = inquiry.epoch(number)
        counting.judge_steps(inquiry, [len(e.sizes) for e in epochs], [e.ended for e in epochs])


def _reference(inquiry: Inquiry) -> RankRecord | None:
    """Read it in one process, far enough to see whether each lane had a whole epoch."""
    first = inquiry.epoch(0)
    ended = all(epoch.ended for epoch in first)
    seconds = inquiry.share(REFERENCE_SHARE)
    if seconds is None and not ended:
        seconds = OVERTIME_SECONDS  # The stream has no end.
    elif seconds is not None and ended:
        # An end that is in sight is worth some overtime, since whole epochs settle everything.
        seconds += min(2 * seconds, OVERTIME_SECONDS)
    fewest = _count(first) // _lanes(inquiry) + 1 if ended else 0
    most = 2 * _count(first) + 1000 if ended else None
    ranks = inquiry.ranks if inquiry.has_fixed_ranks else 1
    records = inquiry.alone(ranks=ranks, seconds=seconds, fewest_samples=fewest, most_samples=most)
    if not records or ranks == 1:
        return records[0] if records else None
    # The ranks together stand in for one process, once they are compared with each other.
    first_rank = records[0]
    is_sampled = first_rank.epochs[0].ended and _is_sampled(first_rank, _stable_views(first_rank))
    judge_beginnings(inquiry, first_rank, is_sampled)
    together = RankRecord(traits=first_rank.traits)
    for epochs in zip(*(record.epochs for record in records)):
        lanes = {rank: Lane(epoch.samples) for rank, epoch in enumerate(epochs)}
        sizes = [size for epoch in epochs for size in epoch.sizes]
        together.epochs.append(Epoch(lanes, sizes, all(epoch.ended for epoch in epochs)))
    return together


def _judge_samples(inquiry: Inquiry, single: RankRecord) -> bool:
    """Find repeated, lost and wrong samples. Return False if too little was read to tell."""
    reference, epochs = single.epochs[0], inquiry.epoch(0)
    length = _count([reference])
    enough = round(1.5 * length) + _slack(inquiry, epochs)
    if reference.ended and not all(each.ended or sum(each.sizes) > enough for each in epochs):
        # One process has reached the end, so there is time to see whether these go on past it.
        longer = inquiry.attempt(epochs=1, fewest_samples=enough + 1)
        epochs = [record.epochs[0] for record in longer] if longer else epochs
        counting.judge_steps(inquiry, [len(e.sizes) for e in epochs], [e.ended for e in epochs])
    views = _stable_views(single)
    is_counted_by_worker = inquiry.traits.has_with_epoch and _count(epochs) > enough
    if views and not is_counted_by_worker and _judge_by_views(inquiry, single, views, epochs):
        if not inquiry.evidence and inquiry.traits.has_epochs:
            _judge_by_views(inquiry, single, views, inquiry.epoch(1))
        return all(epoch.ended for epoch in epochs) or inquiry.has("repeated-samples")
    judge_beginnings(inquiry, single, is_sampled=reference.ended and _is_sampled(single, views))
    if not inquiry.has("repeated-samples") or is_counted_by_worker:
        _judge_length(inquiry, single, epochs)
    is_whole = reference.ended and all(epoch.ended for epoch in epochs)
    return is_whole or inquiry.has("repeated-samples", "lost-samples", "epoch-length")


def _own_slack(single: RankRecord) -> int:
    sizes = single.epochs[0].sizes
    return min(counting.droppable(sizes), sum(sizes) // 2) if single.traits.may_drop_last else 0


def _slack(inquiry: Inquiry, epochs: Sequence[Epoch]) -> int:
    """Return how many samples may be dropped with last batches, or to make the ranks even."""
    batch = counting.droppable([size for epoch in epochs for size in epoch.sizes])
    if inquiry.ranks > 1:
        return _lanes(inquiry) * (batch + 1) - 1
    return _lanes(inquiry) * batch if inquiry.traits.may_drop_last else 0


def _stable_views(single: RankRecord) -> list[int]:
    """Return the views in which each epoch of one process holds the same samples."""
    first, second = single.epochs[:2]
    if not first.ended or single.traits.resamples or not second.samples:
        return []
    one, other, stable = first.samples, second.samples, []
    for view in views_of(one, other):
        values, again = seen(one, view), seen(other, view)
        # Part of an epoch says nothing about labels: any few of them are among the others.
        can_tell = second.ended or len(set(values)) == len(values)
        is_same = counting.missing(Counter(values), Counter(again)) <= _own_slack(single)
        is_same &= not second.ended or abs(len(values) - len(again)) <= _own_slack(single)
        if view == SOURCE and not is_same:
            return []
        if can_tell and is_same and len(set(values)) > 1:
            stable.append(view)
    return stable


def _is_sampled(single: RankRecord, stable: list[int]) -> bool:
    """Tell whether one process too has other samples in each epoch. An augmentation may differ."""
    first, second = single.epochs[:2]
    samples = first.samples
    for view in views_of(samples, second.samples) if second.ended and not stable else ():
        values = seen(samples, view)
        if len(set(values)) > 1 and (view == SOURCE or not is_content(values, view)):
            return True
    return False


def _judge_by_views(
    inquiry: Inquiry, single: RankRecord, stable: list[int], epochs: Sequence[Epoch]
) -> bool:
    """Compare the epoch with that of one process. Return False if no view allows that."""
    reference = single.epochs[0].samples
    by_rank = [epoch.samples for epoch in epochs]
    samples = [sample for each in by_rank for sample in each]
    stable = [view for view in stable if view in views_of(reference, samples)]
    expected = {view: Counter(seen(reference, view)) for view in stable}
    strange = {v: sum(value not in expected[v] for value in seen(samples, v)) for v in stable}
    own_slack, slack = _own_slack(single), _slack(inquiry, epochs)
    # The reference may have dropped a last batch, whose samples these may have.
    known = [view for view in stable if strange[view] <= own_slack * _lanes(inquiry)]
    is_whole = all(epoch.ended for epoch in epochs)
    fits = is_whole and abs(len(samples) - len(reference)) <= slack + own_slack

    def surplus(view: int) -> int:
        return counting.missing(expected[view], Counter(seen(samples, view)))

    names = [view for view in known if is_naming(seen(reference, view))]
    is_all_there = fits and any(surplus(view) <= own_slack for view in names)
    suspects = [v for v in stable if v not in known or (is_all_there and surplus(v) > own_slack)]
    suspects = [v for v in suspects if v != SOURCE and is_content(seen(reference, v), v)]
    if suspects and len(samples) <= len(reference) + slack + own_slack:
        suspects = _without_seeded(inquiry, reference, suspects)
        if suspects:
            wrong, file = max(map(surplus, suspects)), inquiry.traits.open_file
            between: Between = "workers" if inquiry.traits.workers else "ranks"
            cause: FindingCause | None = "shared-file" if file else None
            inquiry.add("wrong-samples", between, cause, file, wrong=wrong, compared=len(samples))
            return True
    if not known or (SOURCE in stable and SOURCE not in known):
        return False
    if is_all_there:
        view = min(names, key=surplus)
    else:
        view = SOURCE if SOURCE in known else max(known, key=lambda each: len(expected[each]))
    if view not in names and len(known) < len(stable) and not fits:
        return False  # The labels are known ones, but they may be those of other samples.
    padding = slack if inquiry.ranks > 1 else 0
    if view not in names:
        padding += own_slack  # What the reference dropped has labels that it knows.
    padding = min(padding, max(_lanes(inquiry) - 1, len(reference) // 2))
    found = [seen(each, view) for each in by_rank]
    dropped = slack + own_slack if is_whole else None
    counting.judge_membership(inquiry, found, expected[view], padding=padding, dropped=dropped)
    return True


def _without_seeded(inquiry: Inquiry, reference: Sequence[Sample], views: list[int]) -> list[int]:
    """Leave out the fields that are random with a fixed seed, which workers may draw otherwise."""
    salted = inquiry.single(epochs=1, salted=True)
    samples = salted.epochs[0].samples if salted else []
    return [
        view
        for view in views
        if view in views_of(samples) and set(seen(samples, view)) <= set(seen(reference, view))
    ]


def _judge_length(inquiry: Inquiry, single: RankRecord, epochs: Sequence[Epoch]) -> None:
    traits, reference = inquiry.traits, single.epochs[0]
    expected, delivered = _count([reference]), _count(epochs)
    slack = _slack(inquiry, epochs)
    # Each rank may have an epoch of its own, as with resampled shards.
    longest = max(sum(epoch.sizes) for epoch in epochs)
    is_longer = reference.ended and longest > (1 + LENGTH_TOLERANCE) * expected + slack
    if not reference.ended and traits.epoch_in_workers and traits.workers > 1:
        # The epoch is too long to read, but its length is written down.
        lane = next(iter((reference.hidden_lanes or reference.lanes).values()))
        expected = traits.epoch_in_workers * (max(reference.sizes) if lane.is_batched else 1)
        is_longer, longest = True, expected * traits.workers
    is_chosen = traits.resamples or traits.has_with_epoch
    is_steady = not is_chosen and _is_steady([single]) and _is_steady(inquiry.records)
    fewest = expected * (1 if is_steady else 1 - LENGTH_TOLERANCE) - slack
    if is_longer:
        if traits.divides_epoch and traits.workers == traits.written_workers:
            return
        if traits.length and all(len(epoch.sizes) == traits.length for epoch in epochs):
            return  # It has the steps that its len() promises.
        cause: FindingCause | None = "with-epoch" if traits.has_with_epoch else None
        inquiry.add("epoch-length", "workers", cause, delivered=longest, expected=expected)
    elif all(epoch.ended for epoch in epochs) and delivered < fewest:
        between: Between = "ranks" if inquiry.ranks > 1 else "workers"
        if is_chosen:
            inquiry.add("epoch-length", between, delivered=delivered, expected=expected)
        else:
            inquiry.add("lost-samples", between, lost=expected - delivered, expected=expected)


def _is_steady(records: Sequence[RankRecord]) -> bool:
    """Tell whether both epochs have ended, after as many samples."""
    pairs = [record.epochs[:2] for record in records]
    return all(a.ended and b.ended and sum(a.sizes) == sum(b.sizes) for a, b in pairs)
