"""What the host asks of a loader, and what it learns about one."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict

# The steps that have no name in the user's code.
READING, DECODING, COLLATING, OTHER = "reading", "decoding", "collating", "other"
# A bare dataset is read in batches of this size.
DATASET_BATCH = 32


class Setting(NamedTuple):
    """How a loader is run. None leaves that part as the user wrote it."""

    workers: int | None = None
    # For torch, OpenCV, OpenMP and OpenBLAS, in each process that loads samples.
    threads: int | None = None
    prefetch: int | None = None


class LoaderStep(TypedDict):
    #: The step's name.
    name: str
    #: Its time for one sample.
    seconds: float


class LoaderProfile(TypedDict):
    steps: list[LoaderStep]
    # The classes of its transforms, and the packages that decoded.
    transforms: list[str]
    decoders: list[str]
    # The share of a sample's time in which the process waited, and used no CPU.
    waiting: float


class _Facts(TypedDict):
    # What the user's function returned.
    kind: Literal["DataLoader", "dataset", "iterable"]
    # How its DataLoader gets samples: by index, or from a stream. None if it has no DataLoader.
    style: Literal["indexed", "stream"] | None
    workers: int
    prefetch: int | None
    batch_size: int
    # Whether each worker of a stream yields all of it, because none asks which worker it is.
    repeats_samples: bool
    uses_opencv: bool
    # For each of the first batches: a hash of its indices, and a hash of its values.
    order: list[str]
    values: list[str]
    # Of all its processes, and of the batches in /dev/shm once the queue is full.
    memory_bytes: int | None
    shm_bytes: int


class LoaderFacts(_Facts, total=False):
    profile: LoaderProfile
