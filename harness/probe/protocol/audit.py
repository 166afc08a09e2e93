"""What the host asks of an audit, and what the audit found. The host makes the sentences."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

from .cases import CaseSpec
from .loaders import LoaderOrigin
from .messages import Request

FindingKind = Literal[
    "repeated-samples",
    "lost-samples",
    "wrong-samples",
    "epoch-length",
    "repeated-draws",
    "repeated-order",
    "uneven-ranks",
    "memory-growth",
    "error",
]


FindingCause = Literal[
    # Each worker, or each rank, yields a stream's samples.
    "stream-not-split",
    "no-nodesplitter",
    "hugging-face-stream",
    # Each rank goes through all the indices.
    "no-distributed-sampler",
    # __getitem__ follows a cursor or an iterator, of which each worker or rank has a copy.
    "ignored-index",
    # webdataset's with_epoch counts in each worker.
    "with-epoch",
    # A worker or a rank gets nothing.
    "too-few-shards",
    # The first epoch uses up an iterator, and the second is empty.
    "used-up",
    # `detail` is the path of a generator that each worker gets a copy of.
    "copied-generator",
    "albumentations",
    # `detail` is the generator, where it is known. It is seeded alike in each worker or epoch, by
    # a worker_init_fn or by other code, or alike in each rank.
    "fixed-worker-seed",
    "fixed-seed",
    "same-rank-seed",
    # Each index keeps its draws, since it is seeded by its index alone or is cached.
    "frozen-draws",
    # The training command never calls set_epoch; it does not reach persistent workers.
    "no-set-epoch",
    "persistent-workers",
    # The state that counts the epochs is lost with each worker.
    "restarted-workers",
    # `detail` is the path of a file that was opened before the workers started.
    "shared-file",
    # A worker writes to a tensor that it has sent.
    "reused-buffer",
    # For an error: a process died, or no batch came. These have no replay.
    "crashed",
    "hung",
]
# What an audit could not settle.
AuditGap = Literal[
    # The stream was too long for the budget, and its beginning shows no fault.
    "samples",
    # It comes with "samples", where the beginning does not even show that the workers split it.
    "split",
    # It serves one epoch only, so that epochs cannot be compared.
    "epochs",
    # It is a bare dataset, so that nothing says how ranks would share it.
    "ranks",
    "memory",
    # Its dataset runs out if any sample is read twice, so that draws cannot be compared.
    "draws",
]


class _Replay(TypedDict):
    #: The seed of its random draws.
    seed: int
    #: The sample's index, or its position in a stream.
    sample: int


class Replay(_Replay, total=False):
    """What is needed to make one sample raise again."""

    #: What the sampler gave, where that is not a plain index.
    key: Any
    #: The rank that it was given to.
    rank: int
    #: The argument of set_epoch.
    epoch: int
    #: For a stream: the steps to read in each epoch. Its seed is the audit's own, 0.
    steps: list[int]


class _Evidence(TypedDict):
    kind: FindingKind
    # Whose work differs or repeats. It is empty for an error or a growth.
    between: Literal["workers", "ranks", "epochs", ""]
    # The numbers that the sentence needs, by name:
    #   repeated-samples  "repeated" of the "read" samples came once too often
    #   lost-samples      "lost" of the "expected" samples never came
    #   epoch-length      "delivered" and "expected"
    #   wrong-samples     "wrong" of the "compared" samples; "sample" is one index, if there is one
    #   repeated-draws    "sharing" workers, ranks or epochs
    #   repeated-order    in "epochs" epochs
    #   uneven-ranks      the "fewest" and the "most" steps
    #   error             "raised" times in "read" samples; "sample" as in the replay
    figures: dict[str, float]


class Evidence(_Evidence, total=False):
    """One finding, as facts."""

    # The name of the cause, where it is known. It chooses the fix.
    cause: str
    # An exception's last line, or the object that is at fault.
    detail: str
    # The class of that object, such as "numpy.Generator".
    object_class: str
    replay: Replay


class AuditRequest(TypedDict):
    # A loader's case. Its setting has the number of workers.
    case: CaseSpec
    ranks: int
    # The time for reading samples. None reads them all, and 0 only the replays.
    seconds: float | None
    # Errors that were seen before. They are tried first.
    replays: list[Replay]


class _Audited(TypedDict):
    evidence: list[Evidence]
    workers: int
    ranks: int
    # How many samples of an epoch were read, and how many it has. None if no end was seen.
    samples: int
    epoch_samples: int | None
    complete: bool
    epochs: int
    unchecked: list[AuditGap]


class Audited(_Audited, total=False):
    # For a training command: which loader was taken.
    origin: LoaderOrigin


AUDIT: Request[AuditRequest, Audited] = Request("audit")
