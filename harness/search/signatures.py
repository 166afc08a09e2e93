"""Decide whether two errors are the same, and shorten an error for a bug report."""

import re

# The parts of a message that may differ between two occurrences of one error.
_INCIDENTAL = (
    r"\.? Did you mean.*",
    r"(?<=\S{3})[.!]( .*)?$",  # a full stop, and the advice that later releases add after it
    r"(?<![\w/])(?:\.{0,2}/[^\s'\"()<>,]+)+",  # a path
    r"\btmp\w+",
    r"\b[0-9a-f]{8,}\b",  # a hash
    r"-?\b\w*\d(?:[\w.+-]*\w)?",  # a version, an address or any other number
)
_FRAME = re.compile(r'^  File "(.*)", line (\d+).*\n(?:    .*\n)*', re.MULTILINE)
_OURS = "/harness/probe/"


def signature(reason: str, details: str | None) -> tuple[str, str]:
    """Return the type of an error, and its message without the parts that may differ."""
    kind, _, message = reason.partition(": ")
    for pattern in _INCIDENTAL:
        message = re.sub(pattern, "#", message).removesuffix("#")
    if not re.search(r"\w", message):
        # A bare `assert` has no message, so use its line number.
        frames = _FRAME.findall(details or "")
        own = [f for f in frames if "/lib/python" not in f[0] and _OURS not in f[0]]
        message = own[-1][1] if own else ""
    return kind, message


def traceback(details: str | None) -> str:
    """Remove the frames of the probe and the name of the temporary folder."""
    text = _FRAME.sub(lambda frame: "" if _OURS in frame[1] else frame[0], details or "")
    return re.sub(r"(?:/[^\s/\"']+)*/case-\w+/", "", text).strip()


def first_line(reason: str | None) -> str:
    return (reason or "").partition("\n")[0].removesuffix(" Its last lines:").rstrip(".")
