"""The results of `bisect` and `explain`, as they are printed and stored in JSON."""

from enum import StrEnum
from typing import Literal, NotRequired, TypedDict

from harness.analysis.document.types import LoadedLibraries, OutputState
from harness.results.kinds import ChangeKind, SearchOutcome, Status, Verdict
from harness.results.why import Why

FORMAT = 1


class SearchKind(StrEnum):
    """What a search compares."""

    ERROR = "error"
    OUTPUT = "output"
    TIME = "time"
    MEMORY = "memory"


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


class TriedRelease(Tried):
    version: str


class TriedCell(Tried):
    id: str
    axes: dict[str, str]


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


class Moved(TypedDict):
    name: str
    before: str | None
    after: str | None


class Change(ChangeSize):
    before: str
    after: str
    moved: list[Moved]


class TriedCommit(TriedRelease, Commit):
    """Its `version` is the short hash."""


class CommitResult(TypedDict):
    """One search of the commits between two refs."""

    repo: str | None
    good: str
    bad: str
    outcome: SearchOutcome
    # The commits in the range, if they were counted, and the different sources that were built.
    count: int | None
    builds: int
    # The two commits at which the search ended.
    change: Change | None
    # For a range: the commits that may have made the change, the oldest first.
    suspects: list[Commit]
    # If the change is in how the releases were built: what differs between their wheels.
    wheels: list[Moved] | None
    tried: list[TriedCommit]
    notes: list[str]


class _Finding(TypedDict):
    outcome: SearchOutcome
    changes: list[Change]
    on: SearchKind
    case: str
    command: str


class SearchResult(_Finding):
    format: int
    engine: str
    environments: int
    # How many measurements came from an interrupted search.
    resumed: int
    notes: list[str]
    # The path of the page that --why wrote.
    report: NotRequired[str]
    commits: NotRequired[list[CommitResult]]


class BisectResult(SearchResult):
    package: str
    good: str
    bad: str
    python: str
    releases: int
    tried: list[TriedRelease]


class ExplainResult(SearchResult):
    axes: list[str]
    cleared: list[str]
    cells: list[str]
    tried: list[TriedCell]


class Attempt(_Finding):
    """The keys of a `BisectResult` that are known even if the search could not run."""

    package: str
    good: str
    bad: str


class StoredAttempt(Attempt):
    """The event that `run --bisect` records for each search."""

    event: Literal["bisect"]
    kind: ChangeKind
    cell: str
    summary: str
