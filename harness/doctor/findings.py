"""Define what a check of `doctor` can find."""

from typing import NamedTuple


class Problem(NamedTuple):
    kind: str
    message: str
    # One line of advice, then a command on each further line.
    fix: str
    # A traceback, or what the process printed before it died.
    details: str | None = None


class Note(NamedTuple):
    """Is worth knowing, but does not fail the command."""

    kind: str
    message: str


Finding = Problem | Note
