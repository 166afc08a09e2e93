"""What a search measured and found, as the JSON of the commands gives it."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from harness.analysis.document.types import LoadedLibraries, OutputState
from harness.environment.difference import Move
from harness.results.kinds import ChangeKind, Status, Verdict
from harness.results.why import Why


class SearchKind(StrEnum):
    """What a search compares."""

    ERROR = "error"
    OUTPUT = "output"
    TIME = "time"
    MEMORY = "memory"

    @classmethod
    def of(cls, regression: ChangeKind) -> "SearchKind":
        """Return the kind of search that finds the cause of this kind of regression."""
        return cls.TIME if regression == ChangeKind.SLOWER else cls(regression)


class Measured(TypedDict, total=False):
    """The keys that depend on the kind of search."""

    # Only if a range of releases is split over several Pythons.
    python: str
    output: str | None
    output_id: str | None
    repeatable: bool | None
    seconds: float | None
    peak_bytes: int | None
    growth_bytes: int | None


class Tried(Measured):
    status: Status
    reason: str | None
    details: NotRequired[str | None]
    loaded: LoadedLibraries | None


class Cause(TypedDict):
    """A dependency, or `python`, that makes the change in place of the searched package."""

    package: str
    before: str | None
    after: str | None


class Commit(TypedDict):
    sha: str
    subject: str


class Traced(Why, total=False):
    """What a change was traced to, beyond the two sides at which the search ended."""

    cause: list[Cause]
    # None if the commits were searched, and no one commit could be named.
    commit: Commit | None


class ChangeSize(Traced, total=False):
    """How large a change is: in the releases between its two sides, in time or in output."""

    untested: list[str]
    ratio: float
    ratio_low: float | None
    ratio_high: float | None
    verdict: Verdict | None
    rounds: int
    clock: str
    max_abs_diff: float | None
    mean_abs_diff: float | None
    differing_share: float | None
    psnr: float | None
    output_changed: bool | None
    output_note: str | None
    output_state: OutputState | None
    output_scale: str | None


class Change(ChangeSize):
    before: str
    after: str
    moved: list[Move]
