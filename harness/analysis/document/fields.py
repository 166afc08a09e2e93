"""The groups of keys that the parts of the JSON document share."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.analysis.contrasts import ITSELF, Contrast
from harness.analysis.pixels import Difference

Row = dict[str, Any]


def contrast_fields(contrast: Contrast) -> Row:
    low, high = (1.0, 1.0) if contrast is ITSELF else contrast.estimate.interval
    return {
        "ratio": contrast.estimate.ratio,
        "ratio_low": low,
        "ratio_high": high,
        "verdict": contrast.verdict.word,
        "detectable": contrast.verdict.detectable,
    }


def difference_fields(difference: Difference | None, tolerance: float) -> Row:
    known = difference or Difference()
    return {
        "max_abs_diff": known.max,
        "mean_abs_diff": known.mean,
        "differing_share": known.share,
        "psnr": known.psnr,
        "output_changed": difference.beyond(tolerance) if difference else None,
        "output_note": known.note,
    }


def output_fields(stages: Mapping[str, Difference | None], tolerance: float) -> Row:
    """The last stage's difference, and the stage that made it."""
    last = list(stages.values())[-1] if stages else None
    # A change beyond the tolerance is not blamed on an earlier stage's rounding.
    limit = tolerance if last and last.beyond(tolerance) else 0
    changed = (name for name, found in stages.items() if found and found.beyond(limit))
    fields = {**difference_fields(last, tolerance), "first_changed_stage": next(changed, None)}
    if last == Difference():
        fields["max_abs_diff"] = 0.0  # Equal values, with no pixels among them.
    return fields


def grouped(rows: Sequence[Row], *keys: str) -> dict[Any, list[Row]]:
    """In the order of first appearance, by one key's value or by the tuple of several."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        values = tuple(row[key] for key in keys)
        groups.setdefault(values if len(keys) > 1 else values[0], []).append(row)
    return groups
