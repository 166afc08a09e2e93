"""Split a pattern of data into its paths, addresses and commands, and name it without secrets."""

import re

from harness.redaction import SCHEME, SHARD, redact_address, redact_command

PIPE = "pipe:"
# webdataset joins patterns with `::`, which a password or an IPv6 address may hold too.
_JOINT = re.compile(rf"::(?={PIPE}|{SCHEME}|[\w./~*{{}},-]+{SHARD}(?:::|$))")


def pieces(text: str) -> list[str]:
    """Split at `::`. Keep an address or a command whole, unless another shard follows it."""
    found: list[str] = []
    for part in _JOINT.split(text):
        found += [part] if re.match(f"{PIPE}|{SCHEME}", part) else part.split("::")
    return found


def shown(text: str) -> str:
    """Return a pattern of data as reports and stored runs may hold it. A path stays as it is."""
    return "::".join(map(_shown_piece, pieces(text)))


def _shown_piece(text: str) -> str:
    if text.startswith(PIPE):
        return PIPE + redact_command(text.removeprefix(PIPE))
    return redact_address(text, strict=False) if re.match(SCHEME, text) else text
