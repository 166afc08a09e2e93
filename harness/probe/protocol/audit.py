"""What the host asks of an audit, and what the audit found. The host makes the sentences."""

from __future__ import annotations

from typing import Literal, TypedDict

from .cases import CaseSpec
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


class Replay(TypedDict):
    """What is needed to make one sample raise again."""

    seed: int
    # The sample's index, or its position in a stream.
    sample: int


class _Evidence(TypedDict):
    kind: FindingKind
    # Whose work differs or repeats. It is empty for an error or a growth.
    between: Literal["workers", "ranks", "epochs", ""]
    # The numbers that the sentence needs, by name.
    figures: dict[str, float]


class Evidence(_Evidence, total=False):
    """One finding, as facts."""

    # The name of the cause, where it is known. It chooses the fix.
    cause: str
    # An exception's last line, or the object that is at fault.
    detail: str
    replay: Replay


class AuditRequest(TypedDict):
    # A loader's case. Its setting has the number of workers.
    case: CaseSpec
    ranks: int
    # The time for reading samples. None reads them all.
    seconds: float | None
    # Errors that were seen before. They are tried first.
    replays: list[Replay]


class Audited(TypedDict):
    evidence: list[Evidence]
    workers: int
    ranks: int
    # How many different samples were read, and how many an epoch has. None if no end was seen.
    samples: int
    epoch_samples: int | None
    complete: bool


AUDIT: Request[AuditRequest, Audited] = Request("audit")
