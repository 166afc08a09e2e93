"""The results of `bisect` and `explain`, as they are printed and stored in JSON."""

from typing import Literal, NotRequired, TypedDict

from harness.environment.difference import Move
from harness.results.kinds import ChangeKind, SearchOutcome
from harness.search.base import Search
from harness.search.results import Change, Commit, SearchKind, Tried
from harness.stored_formats import PRINTED_FORMAT


class TriedRelease(Tried):
    #: The release, or the short hash of a commit.
    version: str


class TriedCell(Tried):
    #: The cell's id.
    id: str
    #: The value of each axis.
    axes: dict[str, str]


class TriedCommit(TriedRelease, Commit):
    """Its `version` is the short hash."""


class CommitResult(TypedDict):
    """One search of the commits between two refs."""

    #: The repository.
    repo: str | None
    #: The ref without the change.
    good: str
    #: The ref with it.
    bad: str
    #: How the search ended.
    outcome: SearchOutcome
    #: The number of commits in the range, if they were counted.
    count: int | None
    #: The number of different sources that were built.
    builds: int
    #: The two commits at which the search ended.
    change: Change | None
    #: For a range: the commits that may have made the change, the oldest first.
    suspects: list[Commit]
    #: If the change is in how the releases were built: what differs between their wheels.
    wheels: list[Move] | None
    #: The commits that were measured.
    tried: list[TriedCommit]
    #: Sentences for people.
    notes: list[str]


class _Finding(TypedDict):
    #: How the search ended.
    outcome: SearchOutcome
    #: What it found. `bisect` orders them from old to new. For `explain`, they are the steps that
    #: show the answer.
    changes: list[Change]
    #: What was compared.
    on: SearchKind
    #: The case's id.
    case: str
    #: The command that repeats the search.
    command: str


class SearchResult(_Finding):
    """The keys that `bisect` and `explain` share."""

    #: The format of this document: 1.
    format: int
    #: `docker` or `local`.
    engine: str
    #: The number of environments that the search needed.
    environments: int
    #: The number of measurements that came from an interrupted search.
    resumed: int
    #: Sentences for people.
    notes: list[str]
    #: With `--why`: the path of its page.
    report: NotRequired[str]
    #: Each search of commits.
    commits: NotRequired[list[CommitResult]]


class BisectResult(SearchResult):
    #: The package that was searched.
    package: str
    #: The release or ref without the problem.
    good: str
    #: The release or ref with it.
    bad: str
    #: The Python that the search ran on.
    python: str
    #: The number of releases in the range. It is 0 if an end is a git ref.
    releases: int
    #: The releases or commits that were measured.
    tried: list[TriedRelease]


class ExplainResult(SearchResult):
    #: The axes that cause the difference.
    axes: list[str]
    #: The other axes in which the two cells differ.
    cleared: list[str]
    #: The ids of the two cells.
    cells: list[str]
    #: The cells that were measured.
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
        "format": PRINTED_FORMAT,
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
