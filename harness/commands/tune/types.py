"""The types of `tuning`, the key that `tune` adds to a run's document."""

from typing import Literal, TypedDict

from harness.analysis.timing.fields import RatioFields
from harness.probe.protocol.loaders import LoaderStep


class SettingRow(TypedDict):
    #: The cell's id.
    cell: str
    #: The id of the setting's case.
    case: str
    #: The number of workers.
    workers: int
    #: The number of threads. It is null where they are as you wrote them.
    threads: int | None
    #: The prefetch factor. It is null where there is no queue.
    prefetch: int | None
    #: Samples in a second. It is null if the setting cannot be used.
    per_second: float | None
    #: Why it cannot be used.
    reason: str | None
    #: Whether it was only tried once, and is in none of the run's results.
    brief: bool
    #: The memory of all its processes.
    memory_bytes: int | None
    #: Its batches in /dev/shm, once the queue is full.
    shm_bytes: int | None
    #: Whether the order of the samples differs from the loader's as written, with the same seeds.
    #: It is null if that cannot be told.
    order_changed: bool | None
    #: The same for the random draws.
    draws_changed: bool | None


class ChangeRow(RatioFields):
    """One change to make. Its ratio is the time with it over the time without it."""

    #: What is changed.
    kind: Literal["setting", "cell", "recipe"]
    #: A sentence for people.
    text: str
    #: The code or the commands.
    lines: list[str]
    #: More sentences for people.
    notes: list[str]


class Tuning(TypedDict):
    #: The loader, as `FILE:NAME`.
    loader: str
    #: The size of its first batch.
    batch_size: int
    #: The setting as you wrote it.
    given: SettingRow
    #: The advised setting.
    best: SettingRow
    #: The time of `best` against that of `given`.
    gain: RatioFields
    #: Where the time of a sample goes.
    steps: list[LoaderStep]
    #: The share of a sample's time that used no CPU.
    waiting: float
    #: Every setting.
    tried: list[SettingRow]
    #: The changes to make.
    changes: list[ChangeRow]
    #: A sentence, if something seems faster than `best` and needs more rounds.
    undecided: str | None
    #: Sentences for people.
    notes: list[str]


class TuneKeys(TypedDict):
    """`tune` prints the document of `run`, with this key added."""

    #: What it measured and advises.
    tuning: Tuning
