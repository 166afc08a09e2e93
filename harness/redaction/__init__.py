"""Hide secrets in all that is stored, printed or logged.

Some secrets show by their form, as a password in an address does. The others must be known: whoever
reads an input that may hold one passes it to `remember_addresses` or `remember_variables`.
"""

import os

from harness.redaction import addresses, known, text
from harness.redaction.addresses import redact_address
from harness.redaction.arguments import redact_arguments
from harness.redaction.commands import redact_command, redact_reply
from harness.redaction.forms import HIDDEN, SCHEME, SHARD
from harness.redaction.known import remember_addresses, remember_variables
from harness.redaction.text import (
    RedactingStream,
    holds_secret,
    redact,
    redact_json,
    redact_variables,
)

__all__ = [
    "HIDDEN",
    "SCHEME",
    "SHARD",
    "RedactingStream",
    "holds_secret",
    "redact",
    "redact_address",
    "redact_arguments",
    "redact_command",
    "redact_json",
    "redact_reply",
    "redact_variables",
    "remember_addresses",
    "remember_variables",
    "reset",
]


def reset() -> None:
    """Forget the inputs of an earlier command, and remember the variables of this process."""
    known.secrets.clear()
    addresses.private_paths.clear()
    text.redact_name.cache_clear()
    for name, value in os.environ.items():
        known.remember_variable(name, value)
