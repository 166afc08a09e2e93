"""Hide the secrets in a text, a document or a cell's variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TextIO, TypeVar

from harness.redaction.addresses import private_paths, redact_address, redact_path
from harness.redaction.forms import (
    ADDRESS,
    HIDDEN,
    KNOWN_FORM,
    is_lone_token,
    is_secret_variable,
    secrets_within,
)
from harness.redaction.known import hide_known, remember_variables, secrets

T = TypeVar("T")

# urllib3 names the path of a failed request apart from its host.
_LONE_PATH = re.compile(r"(?<=with url: )/\S*")
_ASSIGNMENT = re.compile(r"""(?<![\w/])([A-Z][A-Z0-9_]{2,60})=(?:'[^'\n]*'|"[^"\n]*"|[^\s'"`]+)""")
# The keys of a document that hold free text, even if it is only one word.
_TEXT_KEYS = ("text", "reason", "details", "message")


def redact(text: str) -> str:
    """Return the text without its secrets. To shorten a text, redact it first."""
    return _redact(text, is_prose=True)


def redact_json(value: T) -> T:
    """Copy a JSON value or a dataclass without its secrets. Ids, hashes and numbers stay."""
    redacted: T = _redact_json(value, "")
    return redacted


def redact_variables(variables: Mapping[str, T]) -> dict[str, T | str]:
    """Return a cell's variables with their secrets hidden, and hide those everywhere from now."""
    remember_variables(variables)
    shown: dict[str, T | str] = dict(variables)
    for name, value in variables.items():
        if isinstance(value, str):
            is_secret = (
                is_secret_variable(name, value) or is_lone_token(value) or secrets_within(value)
            )
            shown[name] = HIDDEN if is_secret else _redact(value, is_prose=False)
    return shown


def holds_secret(text: str) -> bool:
    """Tell whether the text has an address with a password or a token."""
    addresses = ADDRESS.findall(text)
    return any(
        hide_known(redact_address(each, strict=False), is_prose=False) != each for each in addresses
    )


class RedactingStream:
    """Stands in for standard error, to which libraries and Python itself write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@lru_cache(maxsize=1 << 14)
def redact_name(word: str, known: int) -> str:
    """Redact an id or a name. It is cached, because a large run repeats its ids a million times.

    `known` is the number of remembered secrets, so that a new one makes the cached answers stale.
    """
    return _redact(word, is_prose=False)


def _redact(text: str, is_prose: bool) -> str:
    def lone_path(found: re.Match[str]) -> str:
        path, mark, _ = found[0].partition("?")
        return redact_path(path, None) + (f"?{HIDDEN}" if mark else "")

    def assignment(found: re.Match[str]) -> str:
        is_secret = is_secret_variable(found[1], found[0].partition("=")[2])
        return f"{found[1]}={HIDDEN}" if is_secret else found[0]

    text = hide_known(text, is_prose)
    if "://" in text:
        text = ADDRESS.sub(lambda found: redact_address(found[0]), text)
    text = KNOWN_FORM.sub(HIDDEN, _LONE_PATH.sub(lone_path, text))
    return _ASSIGNMENT.sub(assignment, text) if is_prose else text


def _redact_json(value: Any, key: object) -> Any:
    if isinstance(value, str):
        if key in _TEXT_KEYS or (" " in value and not os.path.isabs(value)):
            redacted = redact(value)
        else:
            redacted = redact_name(value, len(secrets) + len(private_paths))
        return value if redacted == value else redacted  # An enum stays one.
    if isinstance(value, dict):
        if key == "variables":
            return redact_variables(value)
        redacted_items: dict[object, object] = {}
        for name, item in value.items():
            shown = _redact_json(name, "")
            while shown in redacted_items:  # Two names differ only in their secrets.
                shown += "*"
            redacted_items[shown] = _redact_json(item, name)
        return redacted_items
    if isinstance(value, list):
        return [_redact_json(item, key) for item in value]
    if isinstance(value, tuple):
        return tuple(_redact_json(item, key) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {each.name: getattr(value, each.name) for each in fields(value)}
        return replace(value, **_redact_json(parts, key))
    return value
