"""The types of a run's JSON document. docs/reports.md explains each key."""

from typing import NotRequired, TypedDict

from harness.analysis.document.gate import Gate as Gate
from harness.analysis.document.gate import Regression as Regression
from harness.analysis.outputs.fields import DifferenceFields as DifferenceFields
from harness.analysis.outputs.fields import OutputFields as OutputFields
from harness.analysis.outputs.fields import OutputState as OutputState
from harness.analysis.timing.fields import RatioFields as RatioFields
from harness.environment.difference import Move as Move
from harness.probe.protocol.cases import Behaviour
from harness.results.events import Bisection
from harness.results.kinds import Advice, Status
from harness.results.plan import Against, DataUsed, Machine
from harness.results.predictions import ModelResult

# What a cell loaded: the version or file of each library, or None.
LoadedLibraries = dict[str, str | None]


class Comparison(RatioFields, OutputFields):
    """The time and the output of one thing against those of another."""


class StatusFields(TypedDict):
    status: Status
    reason: str | None


class CellRow(StatusFields):
    id: str
    axes: dict[str, str]
    releases: dict[str, str]
    loaded: LoadedLibraries
    variables: dict[str, str]
    image: str | None


class StageRow(DifferenceFields):
    name: str
    seconds: float | None
    layout: str | None


class ResultRow(StatusFields, Comparison):
    cell: str
    against: str
    case: str
    seconds: float | None
    per_second: float | None
    clock: str | None
    rounds: int | None
    # The cell that was timed for this one. It is another cell if both ran identical code.
    timed_in: str | None
    ran: list[str] | None
    page_faults: float | None
    peak_bytes: int | None
    # The memory that each call of a script's run() keeps. None where it was not measured.
    growth_bytes: int | None
    # Whether a second process gave the same output. Known only for scripts.
    repeatable: bool | None
    layout: str | None
    stages: list[StageRow]
    details: NotRequired[str | None]  # Only if the status is not `ok`.
    output: NotRequired[str | None]  # Only for a script.
    model: NotRequired[ModelResult | None]  # Only for a pipeline that `model` was used on.


class EffectRow(Comparison):
    axis: str
    value: str
    against: str
    case: str
    pairs: int


class PipelineStage(TypedDict):
    name: str
    max_abs_diff: float | None


class PipelineRow(Comparison):
    cell: str
    family: str
    case: str
    against_case: str
    stages: list[PipelineStage]


class Tie(RatioFields):
    cell: str
    case: str


class RankedRow(Tie, OutputFields):
    seconds: float


class StepRow(RankedRow):
    against: str
    against_case: str
    axes: dict[str, str]  # The new value of each axis that moves.
    commands: list[str]
    code: str | None
    # For a new recipe: the packages that it imports, and what it does with each kind of file.
    packages: list[str]
    unusual_files: dict[str, Behaviour] | None


class Recommendation(Comparison):
    outcome: Advice
    family: str | None
    against: str | None
    against_case: str | None
    cell: str | None
    case: str | None
    seconds: float | None
    ties: list[Tie]
    steps: list[StepRow]
    same_case: StepRow | None
    faster_with_other_pixels: RankedRow | None
    ranking: NotRequired[list[RankedRow]]  # Only in the leading recommendation.


class WarningRow(TypedDict):
    kind: str
    message: str


class MovedCell(TypedDict):
    cell: str
    former: str
    packages: list[Move]


class PublishedUpgrade(TypedDict):
    moved: list[MovedCell]


class UpgradeSummary(PublishedUpgrade):
    cells: list[CellRow]
    results: list[ResultRow]


class ShardRow(TypedDict):
    index: int
    count: int


class _Document(TypedDict):
    format: int
    run: str
    created: str
    complete: bool
    engine: str
    baseline: str
    threshold: float
    tolerance: float
    rounds: int
    machine: Machine
    recommendation: Recommendation
    other_recommendations: list[Recommendation]
    warnings: list[WarningRow]
    cells: list[CellRow]
    results: list[ResultRow]
    effects: list[EffectRow]
    pipelines: list[PipelineRow]
    data: DataUsed | None
    shard: ShardRow | None
    against: Against | None
    bisections: list[Bisection]
    gate: Gate | None
    html: NotRequired[str]


class Document(_Document):
    upgrade: UpgradeSummary | None


class PublishedDocument(_Document):
    upgrade: PublishedUpgrade | None
