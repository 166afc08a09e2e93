"""Find the flag that gave a value: by watching argparse, or else by its name."""

from __future__ import annotations

import argparse
import functools
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

# Another object counts as a copy of the parsed arguments if it has so many of their values.
FEWEST_EQUAL = 3
_PLAIN = (bool, int, float, str, type(None))
_ABSENT = object()


class _Parsed(NamedTuple):
    actions: list[argparse.Action]
    values: dict[str, Any]


_parsed: list[_Parsed] = []
# The names that the program has assigned after parsing. Their flags no longer decide them.
_assigned: set[str] = set()
_depth = 0


def watch() -> None:
    parse = argparse.ArgumentParser.parse_known_args

    @functools.wraps(parse)
    def watched(parser: Any, args: Any = None, namespace: Any = None) -> Any:
        global _depth
        _depth += 1
        try:
            result = parse(parser, args, namespace)
        finally:
            _depth -= 1
        if _depth or _is_command_line(args):
            values = dict(getattr(result[0], "__dict__", {}))
            _parsed.append(_Parsed(list(parser._actions), values))
            _assigned.difference_update(values)
        return result

    def assign(namespace: Any, name: str, value: Any) -> None:
        if not _depth:
            _assigned.add(name)
        object.__setattr__(namespace, name, value)

    argparse.ArgumentParser.parse_known_args = watched  # type: ignore[assignment,method-assign]
    argparse.Namespace.__setattr__ = assign  # type: ignore[method-assign]


def _is_command_line(args: Any) -> bool:
    if args is None:
        return True
    if not isinstance(args, (list, tuple)):
        return False
    return all(each in sys.argv for each in args) if args else len(sys.argv) <= 1


def flags_of(owner: object, name: str) -> dict[str, str]:
    """Return the flags that decide `owner.name`, by their keys in `ArgumentSource`."""
    if name in _assigned:
        return {}
    fields = owner if isinstance(owner, Mapping) else getattr(owner, "__dict__", {})
    for parsed in reversed(_parsed):
        actions = [each for each in parsed.actions if each.dest == name and each.option_strings]
        if not actions or parsed.values.get(name) != fields.get(name, _ABSENT):
            continue
        is_itself = isinstance(owner, argparse.Namespace) and fields.keys() >= parsed.values.keys()
        if is_itself or _is_copy(fields, parsed.values):
            return {key: flag for action in actions for key, flag in _uses(action).items()}
    return {}


def typed_flag(name: str, value: str) -> str | None:
    """Find the one argument that has this name and value, as `data.workers=2` has for `workers`.

    This serves the parsers that are not watched, such as Hydra, jsonargparse and click.
    """
    if any(name in parsed.values for parsed in _parsed):
        return None
    found = []
    for word, following in zip(sys.argv[1:], [*sys.argv[2:], ""]):
        key, equals, given = word.partition("=")
        last_part = re.split(r"[./]", key.lstrip("-+"))[-1].replace("-", "_")
        if last_part == name and (given if equals else following) == value:
            # Hydra refuses to add a key twice, and `++` also replaces one.
            found.append(re.sub(r"^\++", "++", key) + equals)
    return found[0] if len(set(found)) == 1 else None


def _is_copy(fields: Mapping[str, Any], values: dict[str, Any]) -> bool:
    """Tell whether they come from the parsed values, as Trainer's TrainingArguments do."""
    plain = {name: value for name, value in values.items() if isinstance(value, _PLAIN)}
    own = {name: fields.get(name, _ABSENT) for name in plain}
    equal = [name for name in plain if isinstance(own[name], _PLAIN) and own[name] == plain[name]]
    return len(equal) >= FEWEST_EQUAL


def _uses(action: argparse.Action) -> dict[str, str]:
    spellings = list(action.option_strings)
    typed = [word.partition("=")[0] for word in sys.argv[1:]]
    flag = next((each for each in spellings if each in typed), spellings[0])
    if type(action).__name__ == "BooleanOptionalAction":
        return {"flag_on": spellings[0], "flag_off": spellings[-1]}
    if action.nargs in (0, "?") and isinstance(action.const, bool):
        return {"flag_on" if action.const else "flag_off": flag}
    # An action of the program's own may store another number than it is given.
    if type(action) is argparse._StoreAction and action.type is int and not action.choices:
        return {"flag": flag}
    return {}
