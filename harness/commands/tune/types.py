"""The types of `tuning`, the key that `tune` adds to a run's document. See docs/tune.md."""

from typing import Literal, TypedDict

from harness.analysis.timing.fields import RatioFields
from harness.probe.protocol.loaders import LoaderStep


class SettingRow(TypedDict):
    cell: str
    case: str
    workers: int
    # None where the threads are as the user wrote them, and where there is no queue.
    threads: int | None
    prefetch: int | None
    # In samples. None if the setting cannot be used, which `reason` explains.
    per_second: float | None
    reason: str | None
    # Whether it was only tried once, and is in none of the run's results.
    brief: bool
    memory_bytes: int | None
    shm_bytes: int | None
    # Against the loader as written, with the same seeds. None if that cannot be told.
    order_changed: bool | None
    draws_changed: bool | None


class ChangeRow(RatioFields):
    """One change to make. Its ratio is the time with it over the time without it."""

    kind: Literal["setting", "cell", "recipe"]
    text: str
    # Code or commands.
    lines: list[str]
    notes: list[str]


class Tuning(TypedDict):
    loader: str
    batch_size: int
    given: SettingRow
    best: SettingRow
    # The time of the best over that of the given.
    gain: RatioFields
    steps: list[LoaderStep]
    waiting: float
    tried: list[SettingRow]
    changes: list[ChangeRow]
    # What seems to be faster than the best, if the rounds were too few to tell.
    undecided: str | None
    notes: list[str]
