"""The fixed words of stored runs and of JSON reports.

The command line imports this file at its start, so it must import nothing slow.
"""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FAILED = "failed"
    MISMATCH = "mismatch"  # The cell loaded other libraries than the matrix asked for.


BROKEN = (Status.FAILED, Status.MISMATCH)


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


class Basis(StrEnum):
    """What a verdict rests on."""

    MEASURED = "measured"
    SAME_CODE = "same-code"  # Both sides ran identical code, so only one of them was timed.


class ChangeKind(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    OUTPUT = "output"
    MEMORY = "memory"
    LESS_MEMORY = "less-memory"
    ERROR = "error"  # It worked before, and does not now.
    FIXED = "mended"
    STATUS = "status"  # It works on neither side, and the statuses differ.


# The kinds that can fail a gate. `--fail-on` takes these.
REGRESSIONS = (ChangeKind.SLOWER, ChangeKind.OUTPUT, ChangeKind.MEMORY, ChangeKind.ERROR)


class SearchOutcome(StrEnum):
    FOUND = "found"
    RANGE = "range"
    NO_CHANGE = "no-change"
    INCONCLUSIVE = "inconclusive"


class Advice(StrEnum):
    """The outcome of a recommendation."""

    SWITCH = "switch"
    KEEP = "keep"
    UNDECIDED = "undecided"
    NONE = "none"
