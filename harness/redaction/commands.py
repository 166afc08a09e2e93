"""Show a `pipe:` command, and what it replied, without its secrets."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator

from harness.redaction.addresses import redact_address, redact_path
from harness.redaction.forms import HIDDEN, SCHEME, SHARD, SHORTEST
from harness.redaction.text import redact

# Any word of a shell command may be a secret, so only those that are known to be harmless show.
_OPERATORS = ("|", "||", "&&", ";", "(", ")")
_HARMLESS_WORD = re.compile(r"-[A-Za-z]{0,4}|--[a-z-]+|s3|cp|cat|get|storage|[<>&]+")


def redact_command(command: str) -> str:
    """Return only the programs, options, addresses and shards of a command that reads a shard."""
    words = _shell_words(command)
    # The first word is a program, as a word after `;` is.
    pairs = itertools.pairwise([";", *words])
    return " ".join(_redact_word(word, before) for before, word in pairs)


def redact_reply(message: str, command: str) -> str:
    """Redact a command's message, and remove each part of the command that is not shown."""

    def parts(text: str) -> Iterator[str]:
        return (found[0] for found in re.finditer(r"[^\W_]+", text))

    def hide(word: re.Match[str]) -> str:
        is_quoted = any(len(each) >= SHORTEST and each in word[0] for each in secrets)
        return HIDDEN if is_quoted or not secrets.isdisjoint(parts(word[0])) else word[0]

    values = (os.environ.get(name, "") for name in re.findall(r"\$\{?(\w+)", command))
    given = " ".join([command, *_shell_words(command), *values])
    secrets = set(parts(given)) - set(parts(redact_command(command)))
    return re.sub(r"\S+", hide, redact(message))


def _shell_words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return [HIDDEN]


def _redact_word(word: str, before: str) -> str:
    is_program = before in _OPERATORS and re.fullmatch(r"[\w./+-]+", word)
    if is_program or word in _OPERATORS or _HARMLESS_WORD.fullmatch(word):
        return word
    if re.fullmatch(rf"[\w./~+*{{}},-]+{SHARD}", word):
        return redact_path(word, "")
    if re.fullmatch(rf"{SCHEME}\S*", word):
        return redact_address(word, strict=False)
    name = re.search(rf"/[\w.{{}},-]+{SHARD}\b", word)
    return HIDDEN + (name[0] if name else "")
