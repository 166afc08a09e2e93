"""Turn the figures of a row into text, the same in every format."""

import math

from harness.analysis.document.types import Loaded, OutputFields, RatioFields, ResultRow
from harness.suites import parse_case_id
from harness.words import amount, decibels, levels, share, significant


def ratio(row: RatioFields) -> str:
    return interval(row["ratio"], row["ratio_low"], row["ratio_high"])


def interval(mean: float | None, low: float | None, high: float | None) -> str:
    if mean is None:
        return "-"
    if low is None or high is None or low == high:
        return significant(mean)
    return f"{significant(mean)} [{significant(low)}, {significant(high)}]"


def rate(row: ResultRow) -> str:
    """Return the throughput, if the case's suite has a unit for it."""
    unit = parse_case_id(row["case"]).rate_unit
    return f"{amount(row['per_second'])} {unit}" if unit and row["per_second"] else ""


def verdict(row: RatioFields) -> str:
    """Return the verdict. If it is inconclusive, add the smallest change that was detectable."""
    if row["detectable"] is None:
        return str(row["verdict"] or "-")
    seen = math.ceil(100 * row["detectable"])
    return f"{row['verdict']} {f'{seen}%' if seen < 1000 else '>10x'}"


def difference(row: OutputFields) -> str:
    """Describe in full how an output differs."""
    if row["output_changed"] is None:
        return "unknown"
    parts = [row["output_note"]] if row["output_note"] else []
    if row["max_abs_diff"]:
        parts.append(
            f"up to {levels(row['max_abs_diff'])} level{'s' * (row['max_abs_diff'] != 1)}, "
            f"mean {levels(row['mean_abs_diff'])}, "
            f"{share(row['differing_share'])} of values, PSNR {decibels(row['psnr'])}"
        )
        parts.append(f"from the {row['first_changed_stage']} stage")
    return ", ".join(parts) or "identical"


def largest(row: OutputFields) -> str:
    """Return the largest difference, with a star if the output counts as changed."""
    return levels(row["max_abs_diff"]) + ("*" if row["output_changed"] else "")


def loaded(found: Loaded) -> str:
    """Describe in one line what a cell loaded."""
    if not found["pillow"]:
        return ""
    simd = "" if found["simd"] in (None, "none") else f" ({found['simd']})"
    parts = [f"{found['distribution'] or 'PIL'} {found['pillow']}{simd}"]
    parts.append(found["jpeg"] or "no libjpeg")
    if found["torch"]:
        parts.append(f"torch {found['torch']}")
    if found["torchvision"]:
        jpeg = f" with {found['torchvision_jpeg']}" if found["torchvision_jpeg"] else ""
        parts.append(f"torchvision {found['torchvision']}{jpeg}")
    if found["decode_error"]:
        parts.append(f"cannot decode JPEG: {found['decode_error']}")
    return ", ".join(parts)
