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
    OLDER_FORMAT = "older-format"  # An older imgmatrix described one side in another way.


class DifferenceFields(TypedDict):
    max_abs_diff: float | None
    mean_abs_diff: float | None
    differing_share: float | None
    psnr: float | None
    output_changed: bool | None
    # What changed, or why nothing was compared.
    output_note: str | None
    # None if a side has no result, as after a failure.
    output_state: OutputState | None
    # The scale that was taken for a script's values that differ and are not bytes, in words.
    output_scale: str | None


class OutputFields(DifferenceFields):
    first_changed_stage: str | None
