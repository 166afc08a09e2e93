"""Define the report of `doctor`, and its JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from harness.analysis.document.types import LoadedLibraries


@dataclass(frozen=True)
class Fix:
    advice: str
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    fix: Fix
    details: str | None = None  # A traceback, or what the process printed before it died.

    @property
    def cure(self) -> str:
        """Give the fix as the JSON has it: the advice, then a command on each further line."""
        return "\n".join((self.fix.advice, *self.fix.commands))


@dataclass(frozen=True)
class Note:
    """A finding that does not fail the command."""

    kind: str
    message: str


@dataclass(frozen=True)
class DoctorReport:
    image: str | None
    executable: str | None
    variables: dict[str, str]
    loaded: LoadedLibraries
    problems: list[Problem]
    notes: list[Note]

    def as_json(self) -> dict[str, object]:
        problems = [
            {"kind": each.kind, "message": each.message, "cure": each.cure, "details": each.details}
            for each in self.problems
        ]
        return {**asdict(self), "problems": problems}


DoctorFinding = Problem | Note
