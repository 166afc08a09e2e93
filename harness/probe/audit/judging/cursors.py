"""Find a dataset that ignores its index, and follows a cursor of which each worker has a copy.

In a trial of its own, each worker asks for other indices. It reads in turn with its own draws and
with a fixed seed, which takes away an augmentation. A row that is picked at random does not look
like a cursor: it differs with the worker's draws, and stands still with the fixed seed.
"""

from __future__ import annotations

from dataclasses import replace

from ..fingerprints import is_data
from ..records import Epoch, Fields, Lane, RankRecord
from . import draws
from .inquiry import Between, Inquiry
from .views import MANY_VALUES

# So many different samples cannot come in the same order by chance.
FEWEST_SAMPLES = 6


def ends_early(records: list[RankRecord]) -> bool:
    """Tell whether an epoch stops as it does when a list or an iterator is at its end."""
    epochs = [epoch for record in records for epoch in record.epochs]
    details = [error.detail for epoch in epochs for error in epoch.all_errors]
    is_cut = any(record.needs_values and record.epochs[-1].ended for record in records)
    is_empty = any(epoch.ended and not epoch.sizes for epoch in epochs)
    return (
        is_cut or is_empty or any(each.startswith(("IndexError", "StopIter")) for each in details)
    )


def may_have_run_out(records: list[RankRecord]) -> bool:
    """Tell whether it ends early, and has a state or gave no batch that could show one."""
    if not ends_early(records) or not records[0].epochs:
        return False
    first = records[0].epochs[0]
    return not first.sizes or _has_state(first)


def _has_state(epoch: Epoch) -> bool:
    return any(lane.has_state for lane in (epoch.hidden_lanes or epoch.lanes).values())


def judge_cursors(inquiry: Inquiry) -> set[Between]:
    """Return what follows the same cursor. Epochs may do so, since each has every sample."""
    if inquiry.trial.has_probes and not _has_state(inquiry.epoch(0)[0]):
        return set()
    records = inquiry.attempt(seeks_cursor=True)
    if not records:
        inquiry.unchecked.append("samples")
        return set()
    pairs = draws.pairs(draws.lanes_of(replace(inquiry, records=records)))
    length = inquiry.traits.dataset_length
    shared = {between for between, one, other in pairs if _are_in_step(one, other, length)}
    by_rank = [[len(lane.samples) for lane in each.lanes.values()] for each in inquiry.epoch(0)]
    read = sum(map(sum, by_rank))
    if "workers" in shared:
        repeated = read - sum(max(counts, default=0) for counts in by_rank)
        inquiry.add("repeated-samples", "workers", "ignored-index", repeated=repeated, read=read)
    if "ranks" in shared:
        repeated = read - max(map(sum, by_rank))
        inquiry.add("repeated-samples", "ranks", "ignored-index", repeated=repeated, read=read)
    return shared


def _are_in_step(one: Lane, other: Lane, length: int | None) -> bool:
    count = min(len(one.probed), len(other.probed))
    pinned = _pinned_data(one, count)
    if pinned != _pinned_data(other, count):
        return False
    names = _names(one, count)
    if names == _names(other, count):
        return len(set(names)) >= FEWEST_SAMPLES
    if any(one.probed_sources) or not length:
        return False
    # The draws may augment a row, or pick one in a class. Only a cursor over rows has many places.
    return len(set(pinned)) >= max(FEWEST_SAMPLES, min(MANY_VALUES, length // 5))


def _pinned_data(lane: Lane, count: int) -> list[Fields]:
    return [tuple(filter(is_data, fields)) for fields in lane.probed[1:count:2]]


def _names(lane: Lane, count: int) -> list[int | Fields]:
    """Return what the worker has read with its own draws."""
    reads = list(zip(lane.probed_sources, lane.probed))
    return [source or fields for source, fields in reads[:count:2]]
