"""The types of the `gate` key of a run's JSON document."""

from typing import TypedDict

from harness.results.kinds import ChangeKind


class Regression(TypedDict):
    kind: ChangeKind
    cell: str
    against: str
    case: str | None
    message: str
    accepted: str | None  # The reason that `accept` gives, which may be empty.


class Gate(TypedDict):
    fail_on: list[ChangeKind]
    passed: bool
    regressions: list[Regression]
