"""The types of `tuning`, the key that `tune` adds to a run's document."""

from typing import Literal, TypedDict

from harness.analysis.audit.findings import LoaderFinding
from harness.analysis.timing.fields import RatioFields
from harness.commands.tune.patch.pixels import PatchPixels
from harness.commands.tune.variants import PatchKind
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
    #: Whether the workers live on from one epoch to the next.
    persistent: bool
    #: Whether malloc has the advised variables.
    malloc: bool
    #: Whether it has the patch with fast_images, and in which variant.
    fast_images: PatchKind | None
    #: Samples in a second in one rank, beside the step if there is one. It is null if the setting
    #: cannot be used.
    per_second: float | None
    #: Why it cannot be used.
    reason: str | None
    #: Whether it was only tried briefly, and was in none of the run's rounds.
    brief: bool
    #: The memory of all its processes, in all ranks of a node.
    memory_bytes: int | None
    #: Its batches in /dev/shm once the queue is full, in all ranks of a node.
    shm_bytes: int | None
    #: Whether the order of the samples differs from the loader's as written, with the same seeds.
    #: It is null if that cannot be told.
    order_changed: bool | None
    #: The same for the random draws.
    draws_changed: bool | None


class ChangeRow(RatioFields):
    """One change to make. Its ratio is the time with it over the time without it."""

    #: What is changed.
    kind: Literal["setting", "patch", "cell", "malloc"]
    #: A sentence for people.
    text: str
    #: The code or the commands.
    lines: list[str]
    #: More sentences for people.
    notes: list[str]


class TuningFinding(LoaderFinding):
    #: The setting that would add it, and so is not advised. It is null for the loader as written.
    setting: str | None


class Stall(TypedDict):
    """The share of a step, with its wait, that waits for data."""

    #: With the loader as you wrote it.
    given: float
    #: With all the changes.
    best: float


class Tuning(TypedDict):
    #: The loader, as `FILE:NAME` or as its command.
    loader: str
    #: The size of its first batch.
    batch_size: int
    #: The ranks on a node.
    ranks: int
    #: The cores that they share.
    cores: int
    #: The time of a training step without its wait, from `--step-time` or `--steps`.
    step_seconds: float | None
    #: It is null without a step time.
    stall: Stall | None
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
    #: What the audits found: first in the loader as you wrote it, then with other settings.
    findings: list[TuningFinding]
    #: The changes to make.
    changes: list[ChangeRow]
    #: The path of a file for `git apply` in the folder where `tune` ran. It is null if no file
    #: there needs a change.
    patch: str | None
    #: It is null unless fast_images is advised.
    pixels: PatchPixels | None
    #: The words to add to the training command.
    flags: list[str]
    #: The environment variables to set. Those of another cell are only in `commands`.
    variables: dict[str, str]
    #: What to type for all the changes: lines for a POSIX shell.
    commands: list[str]
    #: How often the training command was started. It is null for `FILE:NAME`.
    starts: int | None
    #: A sentence, if something seems faster than `best` and needs more rounds.
    undecided: str | None
    #: Sentences for people.
    notes: list[str]


class TuneKeys(TypedDict):
    """`tune` prints the document of `run`, with this key added."""

    #: What it measured and advises.
    tuning: Tuning
