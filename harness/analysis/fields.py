"""Groups of keys that the JSON documents of all commands share."""

from typing import TypedDict

from harness.results.kinds import Basis, Verdict


class RatioFields(TypedDict):
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    verdict: Verdict | None
    detectable: float | None
    basis: Basis | None


class DifferenceFields(TypedDict):
    max_abs_diff: float | None
    mean_abs_diff: float | None
    differing_share: float | None
    psnr: float | None
    output_changed: bool | None
    output_note: str | None


class OutputFields(DifferenceFields):
    first_changed_stage: str | None


class Move(TypedDict):
    name: str
    before: str | None
    after: str | None
    underneath: bool  # True for a dependency, False for a package that the user chose.
