"""The result of `upgrade`, as it is stored with its run."""

from typing import TypedDict

from harness.analysis.document.gate import Regression
from harness.errors import Error
from harness.results.kinds import ChangeKind


class Culprit(TypedDict):
    kind: ChangeKind
    case: str
    package: str
    # The last release that passes, and its neighbour. None means that the package is absent.
    before: str | None
    after: str | None
    # The releases between those two, if they could not be tested.
    untested: list[str]
    # The packages that must have moved too, or there is no regression.
    only_with: list[str]
    # The packages that could not be tested apart from this one. One of them may be at fault.
    tied_to: list[str]


class Held(TypedDict):
    package: str
    # What the newest set that passes has, and what NEW has.
    version: str | None
    instead_of: str | None
    reason: str


class WriteFailure(TypedDict):
    cause: str
    next_step: str
    exit_status: int


class UpgradeAnswer(TypedDict):
    """What `upgrade` found beyond its run, which measures NEW against OLD."""

    culprits: list[Culprit]
    # The regressions that only showed once a culprit was held back.
    hidden: list[Regression]
    # The pins of the newest set that passes the whole gate, if one was found.
    passing: dict[str, str] | None
    held: list[Held]
    moved: list[str]
    # The packages that moved, and whose code no case ran.
    not_run: list[str]
    # The packages that moved, and that no cell installs: a git ref, or a build for a GPU.
    not_installed: list[str]
    # The packages that every cell has, and that NEW no longer installs.
    dropped: list[str]
    # Why pip would refuse NEW, if it takes OLD.
    refusal: str | None
    written: str | None
    # Why the file of --write could not be written, although a set passes.
    write_error: WriteFailure | None
    python: str
    environments: int
    notes: list[str]


def write_failure(error: Error) -> WriteFailure:
    return {"cause": error.cause, "next_step": error.next_step, "exit_status": error.exit_status}


def published_keys(answer: UpgradeAnswer) -> dict[str, object]:
    """Return the keys that --json adds to the run's document."""
    notes = answer["notes"]
    if failure := answer["write_error"]:
        notes = [str(Error(failure["cause"], failure["next_step"])), *notes]
    return {
        "culprits": answer["culprits"],
        "hidden": answer["hidden"],
        "passing": answer["passing"],
        "held": answer["held"],
        "moved": answer["moved"],
        "not_run": answer["not_run"],
        "written": answer["written"],
        "environments": answer["environments"],
        "notes": notes,
    }
