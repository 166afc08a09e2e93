"""The keys that describe a comparison of times, in the JSON of every command."""

from typing import TypedDict

from harness.analysis.timing.contrasts import ITSELF, SAME_CODE, Contrast
from harness.results.kinds import Basis, Verdict


class RatioFields(TypedDict):
    """How one time compares with another."""

    #: This time divided by the other.
    ratio: float | None
    #: The lower end of the ratio's plain 95% interval.
    ratio_low: float | None
    #: Its upper end.
    ratio_high: float | None
    #: It is null after one round.
    verdict: Verdict | None
    #: For `inconclusive`: the change that the run would have detected four times in five, as a
    #: share.
    detectable: float | None
    #: With `same-code`, both sides ran identical code, so only one was timed.
    basis: Basis | None


def contrast_fields(contrast: Contrast | None) -> RatioFields:
    """Describe a comparison of times. Without one, every value is None."""
    low, high = contrast.estimate.interval if contrast else (None, None)
    exact = contrast is ITSELF or contrast is SAME_CODE
    return {
        "ratio": contrast.estimate.ratio if contrast else None,
        "ratio_low": 1.0 if exact else low,
        "ratio_high": 1.0 if exact else high,
        "verdict": contrast.verdict.word if contrast else None,
        "detectable": contrast.verdict.detectable if contrast else None,
        "basis": contrast.basis if contrast else None,
    }
