"""Define the report of `doctor`, and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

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


class NoteRow(TypedDict):
    #: A fixed word for the kind of finding.
    kind: str
    #: A sentence for people.
    message: str


class ProblemRow(NoteRow):
    #: The fix: one line of advice, then a command on each further line.
    cure: str
    #: A traceback, or what the process printed before it died.
    details: str | None


class DoctorDocument(TypedDict):
    #: The image, with `--image`.
    image: str | None
    #: The Python that was inspected.
    executable: str | None
    #: Those of `LD_PRELOAD`, `LD_LIBRARY_PATH`, `PYTHONPATH` and `JSIMD_FORCENONE` that are set.
    variables: dict[str, str]
    #: What it loaded, as for a cell of a run. A value that could not be read is null.
    loaded: LoadedLibraries
    #: The findings that fail the command.
    problems: list[ProblemRow]
    #: The other findings.
    notes: list[NoteRow]


@dataclass(frozen=True)
class DoctorReport:
    image: str | None
    executable: str | None
    variables: dict[str, str]
    loaded: LoadedLibraries
    problems: list[Problem]
    notes: list[Note]

    def as_json(self) -> DoctorDocument:
        problems: list[ProblemRow] = [
            {"kind": each.kind, "message": each.message, "cure": each.cure, "details": each.details}
            for each in self.problems
        ]
        return {
            "image": self.image,
            "executable": self.executable,
            "variables": self.variables,
            "loaded": self.loaded,
            "problems": problems,
            "notes": [{"kind": note.kind, "message": note.message} for note in self.notes],
        }


DoctorFinding = Problem | Note
