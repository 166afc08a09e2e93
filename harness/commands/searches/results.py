"""The results of `bisect` and `explain`, as they are printed and stored in JSON."""

from typing import Literal, NotRequired, TypedDict

from harness.environment.difference import Move
from harness.results.kinds import ChangeKind, SearchOutcome
from harness.search.base import Search
from harness.search.results import Change, Commit, SearchKind, Tried

FORMAT = 1


class TriedRelease(Tried):
    version: str


class TriedCell(Tried):
    id: str
    axes: dict[str, str]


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
    wheels: list[Move] | None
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


def search_result(
    search: Search, outcome: SearchOutcome, changes: list[Change], notes: list[str], command: str
) -> SearchResult:
    """Return the keys that the results of `bisect` and `explain` share."""
    judge = search.judge
    return {
        "format": FORMAT,
        "outcome": outcome,
        "changes": changes,
        "on": judge.kind,
        "case": judge.case.id,
        "engine": judge.trials.builder.engine.name,
        "environments": judge.trials.environments,
        "resumed": judge.trials.resumed,
        "notes": notes,
        "command": command,
    }
