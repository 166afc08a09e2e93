"""What a command gives to `run_experiment`, beside the cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict

from harness.experiment.builder import BuildResult, CellBuilder
from harness.matrix.accept import Accepted
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.measure.options import AuditOptions, MeasureOptions
from harness.packages.lock.cell_files import AnyCellFiles
from harness.packages.lock.file import Lock
from harness.probe.protocol.audit import Replay
from harness.results.events import AuditEvent
from harness.results.kinds import REGRESSIONS, ChangeKind
from harness.results.plan import Against, Plan, Shard
from harness.results.run import ResultKey, Run
from harness.suites import Case

if TYPE_CHECKING:
    from harness.experiment.against.former import Former
    from harness.experiment.steering import Steering

# Audits a setting of a loader in the cell of this id, and returns the event that it has stored.
AuditCase = Callable[[str, Case, AuditOptions], AuditEvent]


@dataclass(frozen=True)
class ChosenCells:
    """The cells of an experiment, and their former selves, each with what it installs."""

    files: Mapping[Cell, AnyCellFiles]
    lock: Lock
    # The id of the baseline. The default is the first cell.
    baseline: str | None = None
    # The cells that need no build: they are built already, or they are known to fail.
    built: Sequence[BuildResult] = ()
    # What the report says about a cell, beside the notes of its files.
    notes: Mapping[Cell, Sequence[str]] = field(default_factory=dict)
    former_lock: Lock | None = None
    # The project at the git ref that the former selves come from.
    at_ref: "Former | None" = None

    @classmethod
    def of_built(cls, built: Sequence[BuildResult], lock: Lock) -> Self:
        return cls({item.cell: item.files for item in built}, lock, built=built)


class PlanDetails(TypedDict, total=False):
    """The fields of a `Plan` that only its command knows. They are stored as they are."""

    accept: list[Accepted]
    upgrade: bool
    replaces: str
    against: Against | None
    shard: Shard | None
    left_out: dict[str, str]
    matrix: dict[str, str]
    inputs: dict[str, str]
    warnings: list[str]
    pre: bool


@dataclass(frozen=True)
class ExperimentOptions:
    builder: CellBuilder
    # Where the run is stored. Without it, the run gets a new folder in `results`.
    folder: Path | None = None
    results: Path = Path("results")
    # The plan of the run in `folder`, to continue that run. It keeps its limits, gate and details.
    resume: Plan | None = None
    # Called with the run's folder as soon as the run could be resumed.
    on_stored: Callable[[Path], None] | None = None

    measure: MeasureOptions = field(default_factory=MeasureOptions)
    threshold: float = Matrix.threshold
    tolerance: float = Matrix.tolerance
    gate: Sequence[ChangeKind] = ()
    details: PlanDetails = field(default_factory=PlanDetails)

    # Also decide between the cases of a family in one cell, as advice needs.
    recommends: bool = False
    # The matrix whose `model`, if it has one, is given the outputs.
    model_of: Matrix | None = None
    # The pairs that are not measured, each with the reason.
    skipped: Mapping[ResultKey, str] = field(default_factory=dict)
    # Takes the place of the rounds, and chooses each measurement from the results so far.
    steer: "Callable[[Steering], None] | None" = None
    # Called after the rounds, while the cells still run. It chooses the audits from the results.
    audits: Callable[[Run, AuditCase], None] | None = None
    # By the id of a loader's case: errors that were seen before, which its audits try first.
    replays: Mapping[str, Sequence[Replay]] = field(default_factory=dict)
    # Without rounds, the cases run only in their audits.
    rounds: bool = True


def upgrade_kinds(fail_on: Sequence[ChangeKind]) -> list[ChangeKind]:
    """Return the gate for a comparison with former selves. It always fails on errors.

    Once a broken release is in the lock, it would never again be compared with one that works.
    """
    return list(dict.fromkeys((*(fail_on or REGRESSIONS), ChangeKind.ERROR)))
