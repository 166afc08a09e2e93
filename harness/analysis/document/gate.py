"""The types of the `gate` key of a run's JSON document."""

from enum import StrEnum
from typing import TypedDict

from harness.results.kinds import ChangeKind


class Regression(TypedDict):
    kind: ChangeKind
    cell: str
    against: str
    case: str | None
    message: str
    accepted: str | None  # The reason that `accept` gives, which may be empty.


class UncheckedCause(StrEnum):
    """Why a comparison could not be made."""

    INCOMPLETE = "incomplete"
    ONE_CELL = "one-cell"
    NEW = "new"
    LEFT_OUT = "left-out"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNTIMED = "untimed"
    NO_VERDICT = "no-verdict"
    UNDECIDED = "undecided"
    NO_PEAK = "no-peak"
    # These have the values of OutputState.
    NO_OUTPUT = "no-output"
    OPAQUE = "opaque"
    NOT_REPEATABLE = "not-repeatable"
    NOT_STORED = "not-stored"
    OLDER_FORMAT = "older-format"


# These causes are failures, so `accept` excuses them only with the kind `error`.
FAILURES = (UncheckedCause.FAILED, UncheckedCause.LEFT_OUT)


class Unchecked(Regression):
    """A comparison that was asked for and not made. It fails the gate as a regression does."""

    cause: UncheckedCause
    next_step: str


class Counts(TypedDict):
    """Numbers of comparisons. A kind that the gate was not asked for has none."""

    times: int
    outputs: int
    peaks: int
    statuses: int


class Gate(TypedDict):
    fail_on: list[ChangeKind]
    passed: bool
    regressions: list[Regression]
    unchecked: list[Unchecked]
    compared: Counts
    not_compared: Counts
    # How many `inconclusive` times passed, and the largest ratio in their intervals.
    inconclusive: int
    bound: float | None
