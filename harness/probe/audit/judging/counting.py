"""Compare the samples of an epoch with those of one process, and the steps of its ranks."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable, Sequence

from ...protocol.audit import FindingCause
from ..records import Traits
from .inquiry import Between, Inquiry


def excess(found: Counter[Any], expected: Counter[Any]) -> int:
    """Count the samples that came more often than expected, and more than once."""
    return sum(max(0, count - (expected.get(key) or 1)) for key, count in found.items())


def missing(found: Counter[Any], expected: Counter[Any]) -> int:
    return sum(max(0, count - found.get(key, 0)) for key, count in expected.items())


def droppable(sizes: Sequence[int]) -> int:
    """Return how many samples a last batch may have had, if it was dropped or filled up."""
    return max(sizes) - 1 if sizes and min(sizes) == max(sizes) else 0


def unsplit_cause(traits: Traits, between: Between, is_indexed: bool) -> FindingCause:
    if is_indexed:
        return "no-distributed-sampler"
    packages = {name.partition(".")[0] for name in traits.classes}
    if between == "ranks" and "webdataset" in packages:
        return "no-nodesplitter"
    if between == "ranks" and "datasets.IterableDataset" in traits.classes:
        return "hugging-face-stream"
    return "stream-not-split"


def judge_membership(
    inquiry: Inquiry,
    by_rank: Sequence[Iterable[Any]],
    expected: Counter[Any],
    *,
    padding: int,
    dropped: int | None,
) -> None:
    """Find repeats beyond `padding`, and losses beyond `dropped`. None means a partial epoch."""
    counts = [Counter(samples) for samples in by_rank]
    total: Counter[Any] = Counter()
    for count in counts:
        total.update(count)
    read, is_indexed = sum(total.values()), inquiry.records[0].is_indexed
    repeated = excess(total, expected)
    in_ranks = 0 if is_indexed else sum(excess(count, expected) for count in counts)
    parts: dict[Between, int] = {"workers": in_ranks, "ranks": repeated - in_ranks}
    for between, number in parts.items():
        if number > padding:
            # Nothing splits it only if all comes again. Otherwise the split is a wrong one.
            is_unsplit = dropped is None or number >= sum(expected.values()) / 2
            is_unsplit &= not is_indexed or len(total) <= len(counts[0]) + padding
            cause = unsplit_cause(inquiry.traits, between, is_indexed) if is_unsplit else None
            inquiry.add("repeated-samples", between, cause, repeated=number, read=read)
    if dropped is not None and (lost := missing(total, expected)) > dropped:
        between = "ranks" if inquiry.ranks > 1 else "workers"
        inquiry.add("lost-samples", between, lost=lost, expected=sum(expected.values()))


def judge_steps(inquiry: Inquiry, steps: Sequence[int], ended: Sequence[bool]) -> None:
    """Find a rank whose epoch ended while another had more steps."""
    fewest = min((count for count, has_end in zip(steps, ended) if has_end), default=max(steps))
    if fewest < max(steps):
        cause: FindingCause | None = "too-few-shards" if fewest == 0 else None
        inquiry.add("uneven-ranks", "ranks", cause, fewest=fewest, most=max(steps))


def judge_arrivals(inquiry: Inquiry) -> None:
    """Find batches that a worker has overwritten after it sent them."""
    lanes = [
        lane for each in inquiry.epoch(0) for lane in (each.hidden_lanes or each.lanes).values()
    ]
    arrivals = [arrival for lane in lanes for arrival in lane.arrivals]
    if wrong := sum(samples for samples, has_changed in arrivals if has_changed):
        compared = sum(samples for samples, _ in arrivals)
        inquiry.add("wrong-samples", "workers", "reused-buffer", wrong=wrong, compared=compared)


def judge_second_epoch(inquiry: Inquiry) -> None:
    """Find an iterator that the first epoch has used up."""
    expected = sum(sum(epoch.planned_sizes or epoch.sizes) for epoch in inquiry.epoch(0))
    if expected and all(epoch.ended and not epoch.sizes for epoch in inquiry.epoch(1)):
        inquiry.add("epoch-length", "epochs", "used-up", delivered=0, expected=expected)
