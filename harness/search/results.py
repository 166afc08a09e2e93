"""What a search measured and found, as the JSON of the commands gives it."""

from enum import StrEnum
from typing import NotRequired, TypedDict

from harness.analysis.audit.findings import LoaderFinding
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

    #: For `bisect`: the Python that it ran on.
    python: str
    #: For a search on output: the start of what a script printed or returned.
    output: str | None
    #: For a search on output: a hash of the output.
    output_id: str | None
    #: For a search on output: whether a second process gave the same.
    repeatable: bool | None
    #: For a search on time: the time for one image or call.
    seconds: float | None
    #: For a search on memory: the peak that the case adds.
    peak_bytes: int | None
    #: For a search on memory: what each call of a script keeps.
    growth_bytes: int | None
    #: For a search of a loader's audits, on output or memory: the findings of that kind.
    findings: list[LoaderFinding]


class Tried(Measured):
    #: Whether the case worked.
    status: Status
    #: Why it did not.
    reason: str | None
    #: More about the reason, such as a traceback.
    details: NotRequired[str | None]
    #: What it loaded, as for a cell of a run.
    loaded: LoadedLibraries | None


class Cause(TypedDict):
    """A dependency, or `python`, that makes the change in place of the searched package."""

    #: Its name.
    package: str
    #: Its earlier version. It is null if it was absent.
    before: str | None
    #: Its later version, or null.
    after: str | None


class Commit(TypedDict):
    #: The commit's full hash.
    sha: str
    #: The first line of its message.
    subject: str


class Traced(Why, total=False):
    """What a change was traced to, beyond the two sides at which the search ended."""

    #: What moved with the searched package, if that is at fault.
    cause: list[Cause]
    #: The commit that made the change. It is null if the commits were searched, and no one commit
    #: could be named.
    commit: Commit | None


class ChangeSize(Traced, total=False):
    """How large a change is: in the releases between its two sides, in time or in output."""

    #: The releases between `before` and `after`, which could not be tested.
    untested: list[str]
    #: For time: the time after the change, divided by the time before it.
    ratio: float
    #: The lower end of the ratio's 95% interval.
    ratio_low: float | None
    #: Its upper end.
    ratio_high: float | None
    #: The verdict on that ratio.
    verdict: Verdict | None
    #: The number of rounds behind it.
    rounds: int
    #: `cpu` or `wall`.
    clock: str
    #: For an output: the largest difference of a value, in 0-255 levels.
    max_abs_diff: float | None
    #: The mean difference, in levels.
    mean_abs_diff: float | None
    #: The share of the values that differ.
    differing_share: float | None
    #: The peak signal-to-noise ratio in decibels.
    psnr: float | None
    #: Whether the output changed beyond the tolerance.
    output_changed: bool | None
    #: A change that levels cannot express, or why nothing was compared.
    output_note: str | None
    #: Whether the outputs were compared.
    output_state: OutputState | None
    #: The scale that was taken for a script's values, in words.
    output_scale: str | None
    #: For a search of a loader's audits: the findings that only `after` has.
    added_findings: list[LoaderFinding]
    #: Those that only `before` has.
    removed_findings: list[LoaderFinding]


class Change(ChangeSize):
    #: The older release, or the short hash of a commit. For `explain`, a cell's id.
    before: str
    #: The release, commit or cell that has the change.
    after: str
    #: What differs between the two environments.
    moved: list[Move]
