"""What the ranks and workers of a trial are asked to do, and what they report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, NamedTuple, Tuple

from ..protocol.audit import Replay

# A hash of each field of a sample.
Fields = Tuple[int, ...]
# The hashes of the states that each generator passed through, by the generator's path.
States = Dict[str, set]  # type: ignore[type-arg]
GLOBAL_GENERATORS = ("random", "numpy.random", "torch")


@dataclass(frozen=True)
class AuditTrial:
    """One start of a loader, in fresh processes."""

    ranks: int = 1
    # Whether a single rank has a process group too.
    has_group: bool = False
    # None leaves the number as the case has it.
    workers: int | None = None
    epochs: int = 2
    # The time for reading, over all epochs. None reads each epoch to its end.
    seconds: float | None = 0.0
    # Whether a DataLoader that has indices is read by them.
    by_index: bool = True
    # An epoch of a stream ends after this many samples, and not before `fewest_samples`.
    most_samples: int | None = None
    fewest_samples: int = 0
    # Whether a random loader is read for further epochs, to find rare errors.
    hunts: bool = False
    # Samples that raised before. A trial that has some reads nothing else.
    replays: tuple[Replay, ...] = ()
    first_epoch: int = 0
    # The steps of each epoch, to repeat an earlier trial exactly.
    steps: tuple[int, ...] = ()
    # For each rank: the samples to read again, and the time for that.
    rereads: tuple[tuple[Sample, ...], ...] = ()
    reread_seconds: float | None = 0.0
    # Whether every seed is changed once the loader is made, also those that the user chose.
    salted: bool = False
    # Whether the generators are reset before each sample, and the one that is left free.
    pinned: bool = False
    free: str | None = None
    # Whether all workers start with the same generators, so that only a split sets them apart.
    same_start: bool = False
    # Whether samples may be read besides those of the epoch.
    has_probes: bool = True
    # Whether the probes are those of judging/cursors.py.
    seeks_cursor: bool = False


@dataclass(frozen=True)
class Task:
    """What a worker must know to read one batch."""

    trial: AuditTrial
    rank: int
    epoch: int
    # The samples that every worker reads first, so that their draws can be compared.
    probes: tuple[Any, ...] = ()
    # Whether the workers inherit an open file.
    has_open_file: bool = False


class Sample(NamedTuple):
    fields: Fields
    # A hash of what was decoded for it, or 0.
    source: int = 0
    # Its index and the seed of its draws, if it has an index.
    key: Any = None
    seed: int = 0


class Reread(NamedTuple):
    """A sample as a worker delivered it, and as one process reads it."""

    delivered: Sample
    alone: Fields
    # Only the first few, and those that differ, are read in these ways too.
    again: Fields = ()
    reseeded: Fields = ()
    salted: Fields = ()


class Raised(NamedTuple):
    detail: str
    replay: Replay | None = None
    cause: str = ""


@dataclass
class Lane:
    """What one worker of one rank delivered in one epoch."""

    samples: list[Sample] = field(default_factory=list)
    states: States = field(default_factory=dict)
    # The class of each of those generators.
    classes: dict[str, str] = field(default_factory=dict)
    errors: list[Raised] = field(default_factory=list)
    # Each probe, read twice with the draws that the worker has by itself.
    probed: list[Fields] = field(default_factory=list)
    # What was decoded for each of those reads, or 0.
    probed_sources: list[int] = field(default_factory=list)
    # Each probe, read with a fixed seed.
    pinned: list[Fields] = field(default_factory=list)
    # Whether the same index and seed gave another sample the next time.
    has_state: bool = False
    # The generators that change a sample's values.
    augmenters: set[str] = field(default_factory=set)
    reread: list[Reread] = field(default_factory=list)
    # For some batches: their samples, and whether the worker changed them after it sent them.
    arrivals: list[tuple[int, bool]] = field(default_factory=list)
    # Whether its stream yields whole batches, and the state of the generator that resamples shards.
    is_batched: bool = False
    resampler: int = 0

    def extend(self, later: Lane) -> None:
        self.samples += later.samples
        self.errors += later.errors
        self.probed += later.probed
        self.probed_sources += later.probed_sources
        self.pinned += later.pinned
        self.reread += later.reread
        self.arrivals += later.arrivals
        self.has_state |= later.has_state
        self.is_batched |= later.is_batched
        self.resampler = self.resampler or later.resampler
        self.classes.update(later.classes)
        self.augmenters |= later.augmenters
        for path, states in later.states.items():
            self.states.setdefault(path, set()).update(states)


@dataclass
class Epoch:
    """What one rank delivered in one epoch."""

    lanes: dict[int, Lane] = field(default_factory=dict)
    # The number of samples in each step that was read.
    sizes: list[int] = field(default_factory=list)
    ended: bool = False
    # All the indices of the epoch and the size of each batch, listed without decoding.
    indices: list[Any] | None = None
    planned_sizes: list[int] = field(default_factory=list)
    probes: tuple[Any, ...] = ()
    is_endless: bool = False
    # Whether the sampler drew at random, and whether its order looks as if it had.
    sampler_draws: bool = False
    is_scrambled: bool = False
    is_sorted: bool = False
    # Whether the indices were translated into those of the dataset behind a Subset.
    is_subset: bool = False
    # The workers behind a wrapper that changes their batches. Its own output is the only lane.
    hidden_lanes: dict[int, Lane] = field(default_factory=dict)
    errors: list[Raised] = field(default_factory=list)

    @property
    def all_errors(self) -> list[Raised]:
        return [error for lane in self.lanes.values() for error in lane.errors] or self.errors

    @property
    def samples(self) -> list[Sample]:
        return [sample for _, lane in sorted(self.lanes.items()) for sample in lane.samples]


@dataclass
class Traits:
    """What can be seen of a loader from outside. It names causes and what the user chose."""

    workers: int = 0
    written_workers: int = 0
    is_persistent: bool = False
    has_worker_init: bool = False
    # False if its function had to be called again for each epoch.
    has_epochs: bool = True
    is_bare_dataset: bool = False
    # False if it is certain that no short batch is dropped.
    may_drop_last: bool = True
    dataset_length: int | None = None
    # The number of steps that len() promises.
    length: int | None = None
    # The class of each object in it, as "package.Name".
    classes: set[str] = field(default_factory=set)
    open_file: str = ""
    file_class: str = ""
    has_set_epoch: bool = False
    calls_set_epoch: bool = True
    # Whether the dataset has a variable for the epoch and no set_epoch, so that a loop assigns it.
    has_epoch_variable: bool = False
    has_with_epoch: bool = False
    # The argument of a with_epoch that each worker applies, if nothing outside cuts the epoch.
    epoch_in_workers: int = 0
    divides_epoch: bool = False

    @property
    def resamples(self) -> bool:
        return any("Resampled" in name for name in self.classes)


@dataclass
class RankRecord:
    epochs: list[Epoch] = field(default_factory=list)
    traits: Traits = field(default_factory=Traits)
    # A wrapper changed the batches of its DataLoader, so that their indices say nothing.
    needs_values: bool = False
    # Why it stopped before its last epoch, if it crashed or hung.
    error: Raised | None = None

    @property
    def is_indexed(self) -> bool:
        return bool(self.epochs) and self.epochs[0].indices is not None
