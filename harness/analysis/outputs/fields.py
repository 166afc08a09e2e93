"""The keys that describe a comparison of outputs, in the JSON of every command."""

from enum import StrEnum
from typing import TypedDict

# The `output_scale` of an array that gets no tolerance. Its note gives the size of the difference.
NO_IMAGE = "no image"


class OutputState(StrEnum):
    """Whether two outputs were compared. In any other state, `output_changed` is None."""

    COMPARED = "compared"
    NO_OUTPUT = "no-output"  # Neither side has one, so the case is for time alone.
    OPAQUE = "opaque"  # A part has a type that cannot be read, and the rest did not change.
    NOT_REPEATABLE = "not-repeatable"  # On both sides. On one side only, it is a change.
    NOT_STORED = "not-stored"  # The hashes differ, and the pixels are missing.
    RAISED = "raised"  # A loader raised before the end of its epoch, on one side only.
    OLDER_FORMAT = "older-format"  # An older imgmatrix described one side in another way.


class DifferenceFields(TypedDict):
    """How one output differs from another."""

    #: The largest difference of a value, in 0-255 levels.
    max_abs_diff: float | None
    #: The mean difference, in levels.
    mean_abs_diff: float | None
    #: The share of the values that differ.
    differing_share: float | None
    #: The peak signal-to-noise ratio in decibels. It is null if no value differs.
    psnr: float | None
    #: Whether the output changed beyond the tolerance. It is null if it was not compared.
    output_changed: bool | None
    #: A change that levels cannot express, or why nothing was compared.
    output_note: str | None
    #: Whether the outputs were compared. It is null if a side has no result, as after a failure.
    output_state: OutputState | None
    #: For a script's values that differ and are not bytes: the scale that was taken, in words.
    output_scale: str | None


class OutputFields(DifferenceFields):
    #: The stage that made the difference.
    first_changed_stage: str | None
