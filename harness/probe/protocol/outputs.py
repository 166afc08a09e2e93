"""The description of what a case returns, stage by stage."""

from __future__ import annotations

from typing import Literal, TypedDict


class _Array(TypedDict):
    sha256: str
    shape: list[int]
    # The NumPy type of the stored bytes, and the type as users know it.
    kept_as: str
    dtype: str
    # How many 0-255 levels one unit is. None if that is not known.
    scale: float | None


class ArrayInfo(_Array, total=False):
    # Where it is in a script's output, such as `result['mask']` or `out.png`.
    place: str
    # What its type says that it is.
    kind: Literal["image", "exact"]
    # The hash of the encoded bytes that it was decoded from.
    source: str
    # The user has declared it an image. The host adds this.
    declared: bool


class Floats(TypedDict):
    """The single floats of a value or a file, which are compared to rounding."""

    # The hash of its text without them.
    rest: str
    values: list[float]
    dtypes: list[str]


class _Arrays(TypedDict):
    arrays: list[ArrayInfo]


class CallOutput(_Arrays, total=False):
    text_sha256: str
    # For each file that a script has written, the hash of all in it but its arrays.
    files: dict[str, str]
    # By the name of a file, or "" for the value.
    floats: dict[str, Floats]


class LaterCall(CallOutput):
    call: int  # The first call is 1. For a loader, it is the number of a batch in the epoch.


class _EpochLength(TypedDict):
    # Whether the batches between the kept ones were skipped. That changes the random draws.
    skipping: bool
    # Without an end, the numbers say only how far it was read.
    ended: bool
    samples: int
    batches: int


class EpochOutput(_EpochLength, total=False):
    # What `len(loader)` gives.
    len: int
    # The exception that stopped the reading.
    error: str


class Normalization(TypedDict):
    mean: list[float]
    std: list[float]


class _Stage(CallOutput):
    name: str


class StageOutput(_Stage, total=False):
    layout: str | None
    text: str
    # Only scripts have the keys below, and not in older runs.
    calls: int
    # Each call whose output differs from that of the call before it.
    later: list[LaterCall]
    # No call returned, wrote or printed anything.
    empty: bool
    # What could not be described, in words, and whether an iterator was left unfinished.
    opaque: list[str]
    endless: bool
    normalizations: list[Normalization]
    # Whether a second process gave the same output, and the names of the parts that differed.
    repeatable: bool
    unsteady: list[str]
    # A loader's `later` are then batches from all over the epoch. Older runs have neither.
    epoch: EpochOutput
