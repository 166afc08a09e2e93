"""How a request fails or is skipped, and the `Failure` for an exception or a process's end."""

from __future__ import annotations

import re
import signal
import traceback
from enum import Enum

REASON_CHARACTERS = 500
# The line after the frames of a traceback.
_RAISED = re.compile(r'^  File ".*\n(?: .*\n)*(\S.*)', re.MULTILINE)


class FailureKind(str, Enum):
    RAISED = "raised"
    MISSING_MODULE = "missing-module"
    EXITED = "exited"
    CRASHED = "crashed"
    HUNG = "hung"
    OUT_OF_MEMORY = "out-of-memory"

    def __str__(self) -> str:
        return self.value


class Failure(Exception):
    """A failed request. The probe raises it, and the host raises it again from the reply."""

    def __init__(
        self,
        reason: str,
        details: str = "",
        kind: FailureKind = FailureKind.RAISED,
        signal: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details
        self.signal = signal  # After a crash: a name such as SIGILL.
        # These are Python's words. From a script or a DataLoader's worker, only the text arrives.
        missing = re.search(r"No module named '([\w.]+)'", reason)
        self.module = missing[1] if missing else None
        self.kind = FailureKind.MISSING_MODULE if missing else FailureKind(kind)


class Skip(Exception):
    """The cell lacks something that the case needs. That is not a failure."""


def one_line(error: BaseException) -> str:
    """Return the exception's type and the first line of its message."""
    first = (str(error).strip().splitlines() or [""])[0]
    return f"{type(error).__name__}: {first}".rstrip(": ")


def error_signature(reason: str) -> str:
    """Return an error's line without its paths and numbers, which differ from sample to sample."""
    return re.sub(r"\S*/\S*|0x\w+|\d+", "#", reason.partition("\n")[0])[:200]


def from_exception(error: BaseException) -> Failure:
    # An error from a DataLoader's worker holds a whole traceback, and ends with the cause.
    raised = _RAISED.findall(str(error)) if "Original Traceback" in str(error) else []
    reason = raised[-1] if raised else one_line(error)
    return Failure(reason[:REASON_CHARACTERS], traceback.format_exc())


def from_exit(code: int, oom_killed: bool, details: str) -> Failure:
    """Describe the end of a process. `code` is its exit status, or minus a signal's number."""
    if code >= 0:
        return Failure(f"exited with status {code}", details, FailureKind.EXITED)
    if -code == signal.SIGKILL and oom_killed:
        return Failure("ran out of memory", details, FailureKind.OUT_OF_MEMORY)
    name = {number.value: number.name for number in signal.Signals}.get(-code, f"signal {-code}")
    return Failure(f"crashed: killed by {name}", details, FailureKind.CRASHED, name)


def from_script(code: int, oom_killed: bool, stderr: str, stdout: str) -> Failure:
    """Describe the end of a script: by its exception, or else by its status and last message."""
    end = from_exit(code, oom_killed, stderr or stdout)
    if code < 0:
        return end
    if raised := _RAISED.findall(stderr):
        return Failure(raised[-1][:REASON_CHARACTERS], end.details)
    # Warnings are left out. Only some releases warn, which would make one fault look like two.
    last = re.sub(r"(?m)^.*:\d+: \w*Warning: .*\n(?:  .*\n)?", "", stderr).strip().splitlines()[-1:]
    return Failure(": ".join([end.reason, *last])[:REASON_CHARACTERS], end.details, end.kind)
