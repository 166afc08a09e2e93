"""What `--why` adds to a change. Searches store it, and reports read it."""

from typing import TypedDict


class MovedFunction(TypedDict):
    """The seconds that one call of the case spends in a function, on each side."""

    #: The function's name.
    function: str
    #: The library that holds it.
    library: str
    #: The seconds before the change.
    before: float
    #: The seconds after it.
    after: float


class Box(MovedFunction):
    """A box of the flame graph. Its times include the functions that it calls."""

    #: How many callers stand above it.
    depth: int
    #: How much the time in the function itself grew, at this place of the graph.
    own_change: float


class ImagePaths(TypedDict):
    """The paths of two PNG files."""

    #: The output before the change.
    before: str
    #: The output after it.
    after: str


class Why(TypedDict, total=False):
    #: With `--why`: the two releases, commits or cells that were looked into.
    compared: list[str]
    #: With `--why`, for time: the functions that moved, the largest change first. It is empty if
    #: none moved beyond noise, and null if profiling failed.
    why: list[MovedFunction] | None
    #: With `--why`, for time: the boxes of the flame graph, callers first.
    flame: list[Box]
    #: With `--why`, for an output: the stage that made the difference.
    first_changed_stage: str | None
    #: With `--why`: where a script's output first differs, such as `result['mask']`.
    first_changed_part: str
    #: With `--why`, for an output: both sides as pictures.
    images: ImagePaths
