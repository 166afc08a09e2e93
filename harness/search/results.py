"""The results of `bisect` and `explain`, as they are printed and stored in JSON."""

from enum import StrEnum
from typing import Literal, NotRequired, TypedDict

from harness.analysis.document.types import Loaded, OutputState
from harness.results.kinds import ChangeKind, SearchOutcome, Status, Verdict

FORMAT = 1


class Kind(StrEnum):
    """What a search compares."""

    ERROR = "error"
    OUTPUT = "output"
    TIME = "time"
    MEMORY = "memory"


class Measured(TypedDict, total=False):
    """The keys that depend on the kind of search."""

    output: str | None
    output_id: str | None
    seconds: float | None
    peak_bytes: int | None
    growth_bytes: int | None


class Tried(Measured):
    status: Status
    reason: str | None
    details: NotRequired[str | None]
    loaded: Loaded | None


class TriedRelease(Tried):
    version: str


class TriedCell(Tried):
    id: str
    axes: dict[str, str]


class Size(TypedDict, total=False):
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


class Change(Size):
    before: str
    after: str
    moved: list[Moved]


class _Finding(TypedDict):
    outcome: SearchOutcome
    changes: list[Change]
    on: Kind
    case: str
    command: str


class Result(_Finding):
    format: int
    engine: str
    environments: int
    # How many measurements came from an interrupted search.
    resumed: int
    notes: list[str]


class BisectResult(Result):
    package: str
    good: str
    bad: str
    python: str
    releases: int
    tried: list[TriedRelease]


class ExplainResult(Result):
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
