"""The result of `upgrade`, as it is printed and given in JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from harness.analysis.document.build import published
from harness.analysis.document.gate import Regression
from harness.commands.upgrade.moves import Moved
from harness.errors import Error
from harness.experiment.finish import Report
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


@dataclass(frozen=True)
class Answer:
    # NEW against OLD.
    report: Report
    culprits: list[Culprit]
    # The regressions that only showed once a culprit was held back.
    hidden: list[Regression]
    # The pins of the newest set that passes the whole gate, if one was found.
    passing: dict[str, str] | None
    held: list[Held]
    moved: Moved
    # Why pip would refuse NEW, if it takes OLD.
    refusal: str | None
    # The packages that every cell has, and that NEW no longer installs.
    dropped: frozenset[str]
    # The packages that moved, and whose code no case ran.
    not_run: list[str]
    written: Path | None
    python: str
    environments: int
    notes: list[str]
    # Why the file of --write could not be written, although a set passes.
    write_error: Error | None = None

    @property
    def exit_status(self) -> int:
        return self.write_error.exit_status if self.write_error else int(self.report.failed)

    @property
    def document(self) -> dict[str, object]:
        return {
            **published(self.report.document),
            "culprits": self.culprits,
            "hidden": self.hidden,
            "passing": self.passing,
            "held": self.held,
            "moved": self.moved.names,
            "not_run": self.not_run,
            "written": self.written and str(self.written),
            "environments": self.environments,
            "notes": [str(self.write_error), *self.notes] if self.write_error else self.notes,
        }
