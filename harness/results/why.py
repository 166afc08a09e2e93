"""What `--why` adds to a change. Searches store it, and reports read it."""

from typing import TypedDict


class MovedFunction(TypedDict):
    """The seconds that one call of the case spends in a function, on each side."""

    function: str
    library: str
    before: float
    after: float


class Box(MovedFunction):
    """A box of the flame graph. Its times include the functions that it calls."""

    depth: int
    # How much the time in the function itself grew, at this place of the graph.
    own_change: float


class ImagePaths(TypedDict):
    """The paths of two PNG files."""

    before: str
    after: str


class Why(TypedDict, total=False):
    # The names of the two releases, commits or cells that were looked into.
    compared: list[str]
    # For time. It is empty if no function moved beyond noise, and None if there is no profile.
    why: list[MovedFunction] | None
    flame: list[Box]
    # For an output.
    first_changed_stage: str | None
    # Where a script's output first differs, such as `result['mask']`.
    first_changed_part: str
    images: ImagePaths
