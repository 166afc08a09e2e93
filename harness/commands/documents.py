"""What the small commands print with --json. The others have their types in their folders."""

from typing import TypedDict

from harness.analysis.document.types import CellRow
from harness.environment.difference import Move


class ListedCell(TypedDict):
    #: The cell's id.
    id: str
    #: The value of each axis.
    axes: dict[str, str]


class ImpossibleCell(ListedCell):
    #: Why it cannot be built.
    reason: str


class ListedCase(TypedDict):
    #: The case's id.
    id: str
    #: The smallest run that has it: `quick`, `default` or `full`.
    tier: str


class ListDocument(TypedDict):
    #: The baseline's id. It is null if no cell can be built.
    baseline: str | None
    #: The cells, or with `--cell` the chosen ones.
    cells: list[ListedCell]
    #: The combinations that are left out.
    impossible: list[ImpossibleCell]
    #: The cases.
    cases: list[ListedCase]


class LockedCellRow(ListedCell):
    #: The locked version, by package.
    releases: dict[str, str]
    #: What the cell asked for and does not have.
    notes: list[str]


class UpgradedCell(TypedDict):
    #: The cell's id.
    cell: str
    #: The packages that moved.
    packages: list[Move]


class LockDocument(TypedDict):
    #: The path of the lock.
    lock: str
    #: The number of files that it pins.
    files: int
    #: The baseline's id.
    baseline: str
    #: The cells that can be installed.
    cells: list[LockedCellRow]
    #: With `--upgrade`: the cells that moved.
    moved: list[UpgradedCell]


class BuildDocument(TypedDict):
    #: `docker` or `local`.
    engine: str
    #: Each cell, with what it loaded.
    cells: list[CellRow]


class ExportDocument(TypedDict):
    #: The cell's id.
    cell: str
    #: The folder with the Dockerfile and its build context.
    folder: str


class ShareDocument(TypedDict):
    #: The folder of the copy.
    folder: str
    #: False if the pixels were left out.
    pixels: bool


class InitDocument(TypedDict):
    #: The files that were written.
    written: list[str]
    #: The files that were there already.
    kept: list[str]
    #: Sentences for people.
    notes: list[str]


class CiDocument(TypedDict):
    #: The files that were written.
    written: list[str]
    #: The number of jobs that measure.
    shards: int
    #: The text of the workflow.
    workflow: str


class ErrorMessage(TypedDict):
    #: The cause, and on a further line the next step.
    message: str


class ErrorDocument(TypedDict):
    """What any command prints if its exit status is 2, 3 or 130."""

    #: What went wrong.
    error: ErrorMessage
