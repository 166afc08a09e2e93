"""The plan of a run, which is stored as `plan.json` before anything is built."""

from dataclasses import dataclass, field

# Before Python 3.12, pydantic cannot check the TypedDict of `typing`.
from typing_extensions import TypedDict

from harness import stored_formats
from harness.matrix.accept import Accepted
from harness.matrix.cells import FORMER
from harness.results.kinds import ChangeKind


class Machine(TypedDict, total=False):
    id: str
    cpu: str
    cpu_id: str
    cores: int
    avx2: bool
    memory_bytes: int | None
    kernel: str
    virtual: bool
    emulated: bool
    cpu_quota: float | None
    governor: str | None


class Effort(TypedDict, total=False):
    """The options for measuring. A resumed run continues with them."""

    quick: bool
    budget: float | None
    timeout: float
    measure_all: bool


class SampleRow(TypedDict, total=False):
    """One image of the user's data: with `sha256` if it was used, or else with `reason`."""

    shard: str
    key: str
    sha256: str
    reason: str


class DataUsed(TypedDict):
    paths: list[str]
    seed: int
    digest: str
    samples: list[SampleRow]
    left_out: list[SampleRow]


class DataRecord(DataUsed):
    base: str  # The folder that `paths` are relative to.
    asked: int | None  # The number of samples that the user asked for.


class LoaderData(TypedDict):
    paths: list[str]
    base: str


@dataclass(frozen=True)
class PlannedCell:
    id: str
    axes: dict[str, str]
    variables: dict[str, str | None] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    # The packages that the user chose, without their dependencies.
    releases: dict[str, str] = field(default_factory=dict)
    # The id with each floating version replaced by the locked one.
    pinned: str = ""
    # What the cell asked for and does not have, such as a line of its requirements file.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PlannedCase:
    id: str
    family: str | None = None
    fingerprint: str = ""  # Changes with the case's options, and with its script.


@dataclass(frozen=True)
class Shard:
    """One part of a sharded job. `cells` has the ids of the cells of all parts."""

    index: int
    count: int
    cells: list[str]


class Against(TypedDict):
    """The git ref that the former selves come from, and the ids of what differs from it."""

    ref: str
    commit: str
    new_cells: list[str]
    new_cases: list[str]
    edited_cases: list[str]
    # The id at the ref, by today's id.
    renamed_cases: dict[str, str]
    removed_cells: list[str]
    removed_cases: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Plan:
    created: str
    imgmatrix: str
    engine: str
    baseline: str
    cells: list[PlannedCell]
    cases: list[PlannedCase]
    threshold: float
    tolerance: float
    seed: int
    machine: Machine
    effort: Effort = field(default_factory=lambda: Effort())
    gate: list[ChangeKind] = field(default_factory=list)
    accept: list[Accepted] = field(default_factory=list)
    upgrade: bool = False
    # The digest of the lock file when an upgrade began. It may replace only that file.
    replaces: str = ""
    # In an upgrade: each cell that moved, as the earlier lock had it.
    formers: list[PlannedCell] = field(default_factory=list)
    shard: Shard | None = None
    data: DataRecord | None = None
    # The data that the user's loaders read whole. Nothing of it is sampled or hashed.
    loader_data: LoaderData | None = None
    # Why each cell that the run was asked for cannot be installed.
    left_out: dict[str, str] = field(default_factory=dict)
    # A hash of each part of the matrix, so that a resume can tell what was edited.
    matrix: dict[str, str] = field(default_factory=dict)
    # For each script and loader: a hash of the data files that it may read.
    inputs: dict[str, str] = field(default_factory=dict)
    # About entries of the matrix that match nothing.
    warnings: list[str] = field(default_factory=list)
    pre: bool = False
    # With it, `upgrade` is true as well, but no lock is replaced.
    against: Against | None = None
    format: int = stored_formats.RUN.number

    @property
    def has_older_format(self) -> bool:
        return self.format < stored_formats.RUN.number

    @property
    def moved(self) -> dict[str, str]:
        """Map the id of each cell that moved to the id of its former self."""
        return {former.id.removesuffix(FORMER): former.id for former in self.formers}
