"""Show the arguments of a training command without their secrets."""

import itertools
from collections.abc import Sequence

from harness.redaction.forms import HIDDEN, is_secret_variable
from harness.redaction.known import remember_variable
from harness.redaction.text import redact


def redact_arguments(words: Sequence[str]) -> list[str]:
    """Return the words with their secrets hidden, and hide those everywhere from now.

    A value is a secret by its name, as in `--api-key X`, `wandb.token=X` and `HF_TOKEN=X`, or by
    its form.
    """
    shown = []
    for before, word in itertools.pairwise(["", *words]):
        name, equals, value = word.partition("=")
        prefix = name + equals
        if before.startswith("-") and "=" not in before and not word.startswith("-"):
            if not equals or is_secret_variable(before.lstrip("-"), word):
                name, prefix, value = before, "", word
        elif not equals:
            name, prefix, value = "", "", word
        name = name.lstrip("-+").replace(".", "_")
        remember_variable(name, value)
        shown.append(prefix + HIDDEN if is_secret_variable(name, value) else word)
    return [redact(word) for word in shown]
