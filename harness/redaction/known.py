"""Remember the secrets of the user's inputs, and hide them wherever they appear."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from harness.redaction import addresses
from harness.redaction.forms import (
    ADDRESS,
    HIDDEN,
    SHORTEST,
    WORDS,
    is_lone_token,
    is_secret_variable,
    secrets_within,
)

# A shorter secret, or one of plain words, may also be a name. It is hidden in text, and not in ids.
_LONG = 12
_PLAIN_WORDS = re.compile(r"[a-z _./-]+\d{0,4}")

secrets: set[str] = set()


def remember_addresses(text: str) -> None:
    """From now on, hide what may be a secret in the addresses of an index, a proxy or a package.

    A token in a path can look like a word, so only the usual parts of such a path are shown.
    """
    for address in ADDRESS.findall(text):
        _remember_tokens(address)
        addresses.remember_path(address)


def remember_variables(variables: Mapping[str, object]) -> None:
    """From now on, hide the secrets among the variables that a user gave a cell."""
    for name, value in variables.items():
        if isinstance(value, str):
            remember_variable(name, value)
            for address in ADDRESS.findall(value):
                _remember_tokens(address)
            for secret in secrets_within(value):
                _remember(secret)
            if is_lone_token(value):
                _remember(value)


def remember_variable(name: str, value: str) -> None:
    """Remember a variable that has a secret's name, and the password of any address in it.

    The form of the value does not count, since a shell has many hashes and ids that are no secrets.
    """
    if is_secret_variable(name, value):
        _remember(value)
    if re.search("INDEX|FIND_LINKS|ENDPOINT|CHANNEL", name):
        remember_addresses(value)
    if name.upper().endswith("PROXY") and "://" not in value:
        value = f"http://{value}"
    for address in ADDRESS.findall(value):
        _remember(addresses.password(address))


def hide_known(text: str, is_prose: bool) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _LONG and not _PLAIN_WORDS.fullmatch(secret):
            text = _hide_cut(text.replace(secret, HIDDEN), secret)
        elif is_prose and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def _remember_tokens(address: str) -> None:
    """Remember the tokens of an address, since a server or a tool may quote them alone."""
    _remember(addresses.password(address))
    for token in addresses.possible_tokens(address):
        if len(token) >= _LONG and not WORDS.fullmatch(token):
            _remember(token)


def _remember(secret: str) -> None:
    """Remember it in each spelling that a message may have."""
    if re.fullmatch(r"\$\{\w+\}", secret):
        return
    for line in (secret, *secret.splitlines()):
        text = line.strip()
        forms = (text, unquote(text), repr(text)[1:-1], json.dumps(text)[1:-1])
        for form in (*forms, quote(text, safe="", errors="replace")):
            if len(text) >= SHORTEST and len(form) >= SHORTEST and HIDDEN not in form:
                secrets.add(form)


def _hide_cut(text: str, secret: str) -> str:
    """Hide what is left of a secret at either end of a text that a cell has shortened."""
    start = text.rfind(secret[:_LONG])
    if start >= 0 and secret.startswith(text[start:]):
        text = text[:start] + HIDDEN
    end = text.find(secret[-_LONG:])
    if end >= 0 and secret.endswith(text[: end + _LONG]):
        text = HIDDEN + text[end + _LONG :]
    return text
