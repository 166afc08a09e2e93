"""What a check hands back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    cure: str
    # A traceback, or what the process printed before it died.
    details: str | None = None


@dataclass(frozen=True)
class Note:
    """Worth knowing, and no reason to fail."""

    kind: str
    message: str


Finding = Problem | Note
