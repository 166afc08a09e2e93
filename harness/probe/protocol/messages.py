"""The form of every request and reply. wire.py sends them.

The other modules of this folder define the requests, by subject.
"""

from __future__ import annotations

from typing import Generic, TypedDict, TypeVar

from .failures import FailureKind

A = TypeVar("A")
R = TypeVar("R")


class Request(Generic[A, R]):
    """A kind of request, whose argument has the type A and whose result has the type R."""

    def __init__(self, name: str) -> None:
        self.name = name


class Call(TypedDict):
    """A request as it is sent."""

    name: str
    argument: object


class Failed(TypedDict):
    reason: str
    details: str
    kind: FailureKind
    signal: str | None


class Reply(TypedDict, total=False):
    """A reply as it is sent. It has exactly one of these keys."""

    result: object
    failed: Failed
    skipped: str
