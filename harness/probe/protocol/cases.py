"""Requests that run a case untimed: for its outputs, its memory and the code that it executes."""

from __future__ import annotations

from typing import Literal, Mapping, TypedDict

from .loaders import LoaderFacts
from .messages import Request
from .outputs import StageOutput


class CaseSpec(TypedDict):
    suite: str
    params: Mapping[str, object]
    # The folder that the case reads, as the cell sees it.
    folder: str


# What a recipe does with an unusual file, beside the reference recipe. It `accepts` a file on which
# the reference raises.
Behaviour = Literal["same", "differs", "raises", "accepts"]


class Inspected(TypedDict, total=False):
    # For a recipe: its behaviour, by the kind of file.
    unusual_files: dict[str, Behaviour]
    peak_bytes: int | None
    # The memory that each call keeps. Only a script's run() has it.
    growth_bytes: int | None
    # The case runs once and has no blocks.
    untimed: bool
    loader: LoaderFacts
    stages: list[StageOutput]


class Executed(TypedDict):
    files: list[str]
    # False if other code may have run too.
    complete: bool


class Identify(TypedDict):
    files: list[str]
    hashed: list[str]


class CodeFile(TypedDict):
    packages: list[str]
    sha256: str | None


INSPECT: Request[CaseSpec, Inspected] = Request("inspect")
# These two follow INSPECT for a script's run(), and give further keys of its result.
LATER_CALLS: Request[None, Inspected] = Request("later_calls")
GROWTH: Request[None, Inspected] = Request("growth")
# Follows INSPECT too. From a number of further calls to the highest peak of any call.
PEAK: Request[int, Inspected] = Request("peak")
# From the sha256 of an array to its bytes, compressed by zlib. Empty if they were not kept.
BLOB: Request[str, bytes] = Request("blob")
# Runs the inspected case once more.
TRACE: Request[None, Executed] = Request("trace")
IDENTIFY: Request[Identify, dict[str, CodeFile]] = Request("identify")
