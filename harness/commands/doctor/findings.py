"""Define the report of `doctor`. The names of the fields are its JSON keys."""

from dataclasses import dataclass

from harness.analysis.document.types import LoadedLibraries


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    cure: str  # The fix: one line of advice, then a command on each further line.
    details: str | None = None  # A traceback, or what the process printed before it died.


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


DoctorFinding = Problem | Note
