"""Parse the values of a suite's options, and look up names in tables."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from harness.errors import InputError, suggest

T = TypeVar("T", covariant=True)
V = TypeVar("V")

DEFAULT_SIDE = 224
# By the option's name, the values that the user chose.
SuiteOptions = Mapping[str, tuple[object, ...]]


class ByName(dict[str, V]):
    """Records by name. An unknown name raises an error that gives the nearest valid name."""

    def __init__(self, what: str, records: Mapping[str, V]) -> None:
        super().__init__(records)
        self._what = what

    def __missing__(self, name: str) -> V:
        raise InputError(f"unknown {self._what} '{name}'.", suggest(name, self))


class Option(NamedTuple, Generic[T]):
    name: str
    help: str
    parse: Callable[[str], T]
    # The JSON schema of one value.
    schema: Mapping[str, object]


def whole_number(name: str, low: int, high: int, help: str = "") -> Option[int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"\d{1,9}", text, re.ASCII) or not low <= int(text) <= high:
            cause = f"{name} must be from {low} to {high}, not '{text}'."
            raise InputError(cause, "Write a whole number in that range.")
        return int(text)

    return Option(name, help, parse, {"type": "integer", "minimum": low, "maximum": high})


def one_of(name: str, what: str, choices: Sequence[str], help: str = "") -> Option[str]:
    table = ByName(what, {choice: choice for choice in choices})
    return Option(name, help, lambda text: table[text.lower()], {"enum": list(choices)})


def source_and_target(name: str, low: int, high: int, help: str) -> Option[tuple[int, int]]:
    side = whole_number(name, low, high)

    def parse(text: str) -> tuple[int, int]:
        source, _, target = text.lower().replace(" ", "").partition("to")
        try:
            return side.parse(source), side.parse(target or str(DEFAULT_SIDE))
        except InputError:
            advice = f"Write it as in 500to224, with sides from {low} to {high}."
            raise InputError(f"'{text}' is not a size.", advice) from None

    schema = {**side.schema, "type": ["integer", "string"], "pattern": r"^\d+( *[tT][oO] *\d+)?$"}
    return Option(name, help, parse, schema)
