"""Judge a loader that has indices. They settle its samples, order and steps without decoding."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import replace
from typing import Any, Sequence

from ...protocol.audit import FindingCause
from ..fingerprints import is_data
from ..records import Epoch, Fields, Lane, RankRecord, Reread, Sample
from . import counting, draws
from .cursors import judge_cursors
from .inquiry import Between, Inquiry

REREAD_SHARE, PINNED_SHARE = 0.1, 0.3
# With fewer indices, two shuffles may be equal by chance.
FEWEST_INDICES = 12
# So many probes must show randomness before equal outputs cannot be chance.
FEWEST_RANDOM = 6
# So many samples must come in two ranks before that cannot be duplicates in the data.
FEWEST_SHARED = 12
# So many probes must change with the seeds before their images count as augmented.
FEWEST_CHANGED = 3


def judge_indexed(inquiry: Inquiry) -> None:
    counting.judge_second_epoch(inquiry)
    alone = None
    if inquiry.traits.workers:
        rereads = tuple(_to_reread(epoch) for epoch in inquiry.epoch(0))
        alone = inquiry.alone(rereads=rereads, reread_seconds=inquiry.share(REREAD_SHARE))
    cursors = judge_cursors(inquiry)
    if inquiry.ranks > 1:
        _judge_ranks(inquiry, has_cursor=bool(cursors))
    if alone:
        _judge_values(inquiry, alone)
    _judge_draws(inquiry, alone, cursors)
    if inquiry.traits.has_epochs:
        _judge_order(inquiry)
        _judge_frozen_draws(inquiry, alone or inquiry.records)


def _indices(epoch: Epoch) -> list[Any]:
    return epoch.indices or []


def _first_lane(record: RankRecord, number: int = 0) -> Lane:
    return record.epochs[number].lanes.get(0, Lane())


def _judge_ranks(inquiry: Inquiry, has_cursor: bool) -> None:
    if inquiry.traits.is_bare_dataset:
        inquiry.unchecked.append("ranks")
        return
    for number in (0, 1):
        epochs = inquiry.epoch(number)
        steps = [len(epoch.planned_sizes) for epoch in epochs]
        counting.judge_steps(inquiry, steps, [not epoch.is_endless for epoch in epochs])
    single = _as_one_process(inquiry) if inquiry.has_fixed_ranks else inquiry.single()
    if not single:
        inquiry.unchecked.append("samples")
        return
    if _have_one_dataset(inquiry, single):
        for number in (0, 1):
            _judge_indices(inquiry, number, single)
    else:
        _judge_own_datasets(inquiry, single)
    if not has_cursor:  # Our own probes move a cursor on, into the part of another rank.
        _judge_same_values(inquiry, single)


def _as_one_process(inquiry: Inquiry) -> RankRecord:
    """Stand in for a reference: each index as often as any one rank has it. No loss shows then."""
    record = RankRecord(traits=inquiry.traits)
    for number in (0, 1):
        epochs = inquiry.epoch(number)
        counts: Counter[Any] = Counter()
        for epoch in epochs:
            counts |= Counter(_indices(epoch))
        record.epochs.append(replace(epochs[0], indices=list(counts.elements())))
    return record


def _have_one_dataset(inquiry: Inquiry, single: RankRecord) -> bool:
    """Tell whether an index means the same sample in each rank."""
    if inquiry.epoch(0)[0].is_subset:
        return True  # Its indices were translated.
    lengths = {record.traits.dataset_length for record in (*inquiry.records, single)}
    if len(lengths) > 1:
        return False
    probes = [_first_lane(record).pinned for record in inquiry.records]
    if len({epoch.probes[:1] == inquiry.epoch(0)[0].probes[:1] for epoch in inquiry.epoch(0)}) > 1:
        return True  # The ranks read different probes, which say nothing then.
    count = min(map(len, probes))
    fields = range(min((len(each) for lane in probes for each in lane[:count]), default=0))
    columns = [{tuple(each[f] for each in lane[:count]) for lane in probes} for f in fields]
    same = [next(iter(column)) for column in columns if len(column) == 1]
    return len(same) == len(columns) or any(len(set(each)) == count for each in same)


def _slack(inquiry: Inquiry, epochs: Sequence[Epoch]) -> int:
    """Return how many samples ranks may add or drop, so that all have as many."""
    batch = counting.droppable([size for epoch in epochs for size in epoch.planned_sizes])
    return inquiry.ranks * (batch + 1) - 1


def _judge_indices(inquiry: Inquiry, number: int, single: RankRecord) -> None:
    epochs, reference = inquiry.epoch(number), single.epochs[number]
    plans = [_indices(epoch) for epoch in epochs]
    expected = Counter(_indices(reference))
    drift = counting.missing(Counter(_indices(single.epochs[1 - number])), expected)
    own_slack = counting.droppable(reference.planned_sizes)
    if reference.is_endless or drift > own_slack:
        # It draws its samples at random, and ranks must only not draw the same.
        if len(set(plans[0])) >= FEWEST_INDICES and plans[0] in plans[1:]:
            read = sum(map(len, plans))
            repeated = len(plans[0]) * plans[1:].count(plans[0])
            inquiry.add("repeated-samples", "ranks", "same-rank-seed", repeated=repeated, read=read)
        return
    slack = _slack(inquiry, epochs)
    if len(reference.planned_sizes) % inquiry.ranks:
        # A sampler that deals out whole batches, of any size, must add or drop some.
        slack = max(slack, (inquiry.ranks - 1) * max(reference.planned_sizes))
    # In a small dataset, a batch for each rank may be all of it.
    padding = min(slack, max(inquiry.ranks - 1, len(expected) // 2))
    counting.judge_membership(inquiry, plans, expected, padding=padding, dropped=slack)


def _judge_own_datasets(inquiry: Inquiry, single: RankRecord) -> None:
    """Each rank has made its own part of the data, so only the total can be compared."""
    epochs, reference = inquiry.epoch(0), single.epochs[0]
    expected, delivered = len(_indices(reference)), sum(len(_indices(each)) for each in epochs)
    lost = expected - delivered
    if lost > _slack(inquiry, epochs) and not reference.is_endless:
        inquiry.add("lost-samples", "ranks", lost=lost, expected=expected)


def _judge_same_values(inquiry: Inquiry, single: RankRecord) -> None:
    """Find samples that two ranks deliver under different indices."""
    epochs = inquiry.epoch(0)
    if inquiry.has("repeated-samples") or _have_one_dataset(inquiry, single):
        return
    if any(len(set(_indices(each))) < len(_indices(each)) - inquiry.ranks for each in epochs):
        return  # It samples with replacement.
    has_sources = any(sample.source for sample in epochs[0].samples)
    if not has_sources and _first_lane(inquiry.records[0]).augmenters:
        # An augmentation hides which samples are the same, unless all have the same draws.
        pinned = inquiry.attempt(epochs=1, pinned=True, seconds=inquiry.share(PINNED_SHARE))
        if not pinned:
            inquiry.unchecked.append("samples")
            return
        epochs = [record.epochs[0] for record in pinned]
    names = [[s.source or s.fields for s in epoch.samples if s.fields] for epoch in epochs]
    within = sum(len(each) - len(set(each)) for each in names)
    across = sum(len(set(each)) for each in names) - len(set().union(*names))
    if across >= max(FEWEST_SHARED, 8 * within, _slack(inquiry, epochs) + 1):
        inquiry.add("repeated-samples", "ranks", repeated=across, read=sum(map(len, names)))


def _to_reread(epoch: Epoch) -> tuple[Sample, ...]:
    """Leave out the probes, which a dataset with a cache has read with other draws."""
    probes = set(map(repr, epoch.probes))
    samples = [each for each in epoch.samples if each.fields and repr(each.key) not in probes]
    return tuple(random.Random(0).sample(samples, len(samples)))


def _field(fields: Fields, number: int) -> int | None:
    return fields[number] if number < len(fields) else None


def _judge_values(inquiry: Inquiry, alone: list[RankRecord]) -> None:
    reads = [read for record in alone for read in _first_lane(record).reread if read.alone]
    examined = [read for read in reads if read.again]
    here, there = (_first_lane(records[0]).states for records in (inquiry.records, alone))
    file = inquiry.traits.open_file
    wrong: list[Reread] = []
    for number in range(max((len(read.alone) for read in reads), default=0)):
        ways = [[_field(each, number) for each in read[1:]] for read in examined]
        if any(not first == again == salted for first, again, _, salted in ways):
            continue  # The dataset seeds it by itself, or draws where we cannot see.
        if len({first for first, *_ in ways}) < 2:
            continue  # It says nothing about the sample, as a worker's number does not.
        differing = [
            r for r in reads if _field(r.alone, number) != _field(r.delivered.fields, number)
        ]
        is_random = any(first != reseeded for first, _, reseeded, _ in ways)
        is_total = len(differing) == len(reads) and not file
        if is_random and (here.keys() != there.keys() or is_total):
            continue  # A worker draws in another way.
        if any(read.again for read in differing):
            wrong = max(wrong, differing, key=len)
    if wrong:
        figures = {"wrong": len(wrong), "compared": len(reads)}
        if isinstance(key := wrong[0].delivered.key, int):
            figures["sample"] = key
        inquiry.add("wrong-samples", "workers", "shared-file" if file else None, file, **figures)


def _judge_draws(inquiry: Inquiry, alone: list[RankRecord] | None, cursors: set[Between]) -> None:
    augmenters = _first_lane(inquiry.records[0]).augmenters
    for path, betweens in draws.shared_generators(inquiry).items():
        for between in betweens if path in augmenters else ():
            draws.add_shared(inquiry, between, path)
    # The outputs show it too, also for a generator that cannot be seen.
    first, second = (_first_lane((alone or inquiry.records)[0], n).probed for n in (0, 1))
    by_epoch = sum(one != other for one, other in zip(first[::2], second[::2]))
    for between, one, other in draws.pairs(draws.lanes_of(inquiry)):
        if between in cursors:
            continue  # Two reads of an index differ there, and that is no draw.
        count = min(len(one.probed), len(other.probed))
        probed = one.probed[:count]
        by_read = sum(_differ_in_data(a, b) for a, b in zip(probed[::2], probed[1::2]))
        surprises = max(by_read, by_epoch if between == "epochs" else 0)
        if min(surprises, count // 2) >= FEWEST_RANDOM and probed == other.probed[:count]:
            draws.add_shared(inquiry, between)


def _judge_frozen_draws(inquiry: Inquiry, alone: list[RankRecord]) -> None:
    """Find images that are augmented alike in each epoch, by a seed or a cache for each index.

    That is right for validation and for made-up data. So the loader must shuffle, and must decode
    the same files whatever the seeds are.
    """
    first, second = (_first_lane(inquiry.records[0], number) for number in (0, 1))
    is_shuffled = _indices(inquiry.epoch(0)[0]) != _indices(inquiry.epoch(1)[0])
    is_frozen = all(one == other for one, other in zip(first.probed, second.probed))
    has_files = any(first.probed_sources) and bool(second.probed)
    if not (is_shuffled and is_frozen and has_files) or inquiry.has("repeated-draws"):
        return
    if inquiry.traits.has_epoch_variable:
        return
    salted = inquiry.alone(salted=True, epochs=1)
    if not salted:
        return
    one, other = _first_lane(alone[0]), _first_lane(salted[0])
    reads = list(zip(one.probed, other.probed, one.probed_sources, other.probed_sources))
    changed = sum(
        _differ_in_data(fields, other_fields)
        for fields, other_fields, source, other_source in reads[::2]
        if source and source == other_source
    )
    if changed >= FEWEST_CHANGED:
        inquiry.add("repeated-draws", "epochs", "frozen-draws", sharing=2)


def _differ_in_data(one: Fields, other: Fields) -> bool:
    """A counter differs in each read too, and is no draw."""
    return any(a != b and is_data(a) for a, b in zip(one, other))


def _judge_order(inquiry: Inquiry) -> None:
    first, second = inquiry.epoch(0)[0], inquiry.epoch(1)[0]
    order = _indices(first)
    if order != _indices(second) or len(set(order)) < FEWEST_INDICES:
        return
    # An order that was shuffled once is a fault only in training, where samples are augmented.
    is_augmented = bool(_first_lane(inquiry.records[0]).augmenters)
    is_shuffled = first.is_scrambled and (first.sampler_draws or is_augmented)
    if not is_shuffled and not first.is_sorted:
        salted = inquiry.alone(salted=True, epochs=1)
        is_shuffled = salted is not None and _indices(salted[0].epochs[0]) != order
    if is_shuffled:
        traits = inquiry.traits
        cause: FindingCause = "fixed-seed"
        if traits.has_set_epoch and not traits.calls_set_epoch:
            cause = "no-set-epoch"
        inquiry.add("repeated-order", "epochs", cause, epochs=2)
