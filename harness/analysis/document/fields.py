"""Helpers that the parts of the document share."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from harness.analysis.fields import RatioFields
from harness.analysis.timing.contrasts import ITSELF, SAME_CODE, Contrast

K = TypeVar("K")
T = TypeVar("T")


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


def group_by(rows: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group the rows, in the order of first appearance."""
    groups: dict[K, list[T]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups
