"""What the host asks of a loader, and what it learns about one."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple, TypedDict

from .patching import PatchedFacts, SourceFacts

# The steps that have no name in the user's code.
READING, DECODING, COLLATING, OTHER = "reading", "decoding", "collating", "other"
# A bare dataset is read in batches of this size.
DATASET_BATCH = 32
# DataLoader's default.
USUAL_PREFETCH = 2
# A cell has a TMPDIR of its own. This variable has the user's, where a command may have its data.
USERS_TMPDIR = "IMGMATRIX_USERS_TMPDIR"
# Otherwise glibc chooses these thresholds by chance, and a pipeline's time varies up to twofold.
PINNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class Setting(NamedTuple):
    """How a loader is run. None leaves that part as the user wrote it."""

    workers: int | None = None
    # For torch, OpenCV, OpenMP and OpenBLAS, in each process that loads samples.
    threads: int | None = None
    prefetch: int | None = None
    # Whether the workers live on from one epoch to the next.
    persistent: bool | None = None
    # Whether glibc's malloc has the thresholds of PINNED_MALLOC.
    malloc: bool | None = None


class CommandSpec(TypedDict):
    """How to start a training command. See `TrainingCommand` for the fields."""

    launcher: list[str]
    arguments: list[str]
    variables: dict[str, str | None]
    folder: str
    choice: str | None
    steps: int
    ranks: int


class CodeLine(TypedDict):
    # A real path, as the cell sees it.
    file: str
    line: int
    function: str
    # Whether it is the user's source, and not Python's or an installed package's.
    own: bool


class SeenLoader(TypedDict):
    # From 1, in the order in which the DataLoaders were made. `--loader` takes it.
    number: int
    # The calls that made it. The innermost is first, and is the call of DataLoader itself.
    stack: list[CodeLine]
    # The class of its dataset, and the number of samples if that is known.
    dataset: str
    samples: int | None


def place_of(stack: list[CodeLine], folder: str) -> str:
    """Return the user's innermost line, as FILE:LINE. The file is relative to `folder`."""
    own = [call for call in stack if call["own"]] or stack
    if not own:
        return "an unknown line"
    file, prefix = own[0]["file"], os.path.join(os.path.realpath(folder), "")
    if file.startswith(prefix):
        file = file[len(prefix) :]
    return f"{file}:{own[0]['line']}"


class MeasuredSteps(TypedDict):
    # How many steps were timed, after the warm-up. It may be fewer than were asked for.
    count: int
    # The mean time from one batch to the request for the next, and the mean wait for that one.
    step_seconds: float
    wait_seconds: float


class LoaderOrigin(TypedDict):
    # The file that ran as the script, or that has the function.
    entry: str
    # The DataLoader that is measured. None if a function's result has none.
    taken: SeenLoader | None
    others: list[SeenLoader]
    # The number of ranks that a command started. It is 1 for a function.
    ranks: int
    # What `--steps` measured.
    steps: MeasuredSteps | None


class LoaderStep(TypedDict):
    #: The step's name.
    name: str
    #: Its time for one sample.
    seconds: float


class LoaderProfile(TypedDict):
    steps: list[LoaderStep]
    # The share of a sample's time in which the process waited, and used no CPU.
    waiting: float


class WorkersSetup(TypedDict):
    persistent: bool
    # "fork", "spawn" or "forkserver".
    start_method: str
    # Whether it has an argument that torch refuses with 0 workers.
    are_needed: bool


class _Facts(TypedDict):
    # What the user's function returned.
    kind: Literal["DataLoader", "dataset", "iterable"]
    # How its DataLoader gets samples: by index, or from a stream. None if it has no DataLoader.
    style: Literal["indexed", "stream"] | None
    workers: int
    prefetch: int | None
    batch_size: int
    uses_opencv: bool
    # Whether the thresholds of glibc's malloc are left to chance.
    may_pin_malloc: bool
    # For each of the first batches: a hash of its indices, and a hash of its values.
    order: list[str]
    values: list[str]
    # Of all its processes, and of the batches in /dev/shm once the queue is full.
    memory_bytes: int | None
    shm_bytes: int


class LoaderFacts(_Facts, total=False):
    profile: LoaderProfile
    workers_setup: WorkersSetup
    origin: LoaderOrigin
    # Only in `tune`. The second is only in a case that has the patch.
    source: SourceFacts
    patched: PatchedFacts


class BriefTry(TypedDict):
    """One short reading of a setting."""

    per_second: float
    # The mean size of a batch.
    batch_samples: float
    # The time until the first batch, and that of the whole epoch. None if no end is known.
    start_seconds: float
    epoch_seconds: float | None
    # As in LoaderFacts.
    memory_bytes: int
    shm_bytes: int
