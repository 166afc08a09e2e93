"""Find the workers, ranks and epochs whose generators pass through the same states."""

from __future__ import annotations

import itertools
from typing import Iterator, NamedTuple

from ...protocol.audit import FindingCause
from ..records import GLOBAL_GENERATORS, Lane, Traits
from .inquiry import Between, Inquiry


class Place(NamedTuple):
    rank: int
    epoch: int
    worker: int


def lanes_of(inquiry: Inquiry) -> dict[Place, Lane]:
    """Return the lanes of the first two epochs, or of the first if the loader has only one."""
    lanes = {}
    for rank, record in enumerate(inquiry.records):
        for number, epoch in enumerate(record.epochs[: 2 if record.traits.has_epochs else 1]):
            for worker, lane in (epoch.hidden_lanes or epoch.lanes).items():
                lanes[Place(rank, number, worker)] = lane
    return lanes


def pairs(lanes: dict[Place, Lane]) -> Iterator[tuple[Between, Lane, Lane]]:
    for one, other in itertools.combinations(sorted(lanes), 2):
        if one.rank == other.rank:
            yield "workers" if one.epoch == other.epoch else "epochs", lanes[one], lanes[other]
        elif one.epoch == other.epoch:
            yield "ranks", lanes[one], lanes[other]


def shared_generators(inquiry: Inquiry) -> dict[str, list[Between]]:
    """Return between what each generator's states repeat. It may only shuffle, which is sound."""
    shared: dict[str, list[Between]] = {}
    for between, one, other in pairs(lanes_of(inquiry)):
        for path in sorted(one.states.keys() & other.states.keys()):
            if one.states[path] & other.states[path] and between not in shared.get(path, ()):
                shared.setdefault(path, []).append(between)
    return shared


def is_albumentations(path: str, traits: Traits) -> bool:
    uses_it = any(name.startswith("albumentations.") for name in traits.classes)
    return uses_it and path.endswith((".random_generator", ".py_random"))


def add_shared(inquiry: Inquiry, between: Between, path: str = "") -> None:
    traits = inquiry.traits
    sharing = {"workers": traits.workers, "ranks": inquiry.ranks}.get(between, 2)
    cause = _cause(traits, between, path)
    # The generators of albumentations are set through the outermost Compose.
    detail = (
        path.rpartition(".")[0].partition(".transforms[")[0] if cause == "albumentations" else path
    )
    found = inquiry.add("repeated-draws", between, cause, detail, sharing=sharing)
    for lane in lanes_of(inquiry).values():
        if found and path in lane.classes:
            found["object_class"] = lane.classes[path]


def _cause(traits: Traits, between: Between, path: str) -> FindingCause | None:
    if is_albumentations(path, traits) and traits.workers and between != "ranks":
        return "albumentations"
    if between == "ranks":
        return "same-rank-seed"
    if not path:
        return epoch_cause(traits) if between == "epochs" else None
    if path.startswith("iterator") or not traits.workers:
        return "fixed-seed"
    if path in GLOBAL_GENERATORS:
        return "fixed-worker-seed" if traits.has_worker_init else "fixed-seed"
    return "copied-generator"


def epoch_cause(traits: Traits) -> FindingCause:
    """Return why workers repeat an epoch, which one process does not."""
    if traits.is_persistent and traits.has_set_epoch:
        return "persistent-workers"
    return "restarted-workers"
