"""Figures as people read them, the same in every format."""

import math
from typing import Any

from harness.words import amount, decibels, levels, share, significant

Row = dict[str, Any]


def ratio(row: Row) -> str:
    if row["ratio"] is None:
        return "-"
    if row["ratio_low"] in (None, row["ratio_high"]):
        return significant(row["ratio"])
    return "{} [{}, {}]".format(
        *(significant(row[k]) for k in ("ratio", "ratio_low", "ratio_high"))
    )


def rate(row: Row) -> str:
    """For the cases whose users think in throughput."""
    unit = {"multiscale": "images/s", "shards": "samples/s"}.get(row["case"].partition("/")[0])
    return f"{amount(row['per_second'])} {unit}" if unit and row["per_second"] else ""


def pipeline(case: str) -> str:
    """What tells a case from the others of its family."""
    return case.split("/")[1] if "/" in case else case


def verdict(row: Row) -> str:
    """With the change that an inconclusive comparison could have seen."""
    if row["detectable"] is None:
        return str(row["verdict"] or "-")
    seen = math.ceil(100 * row["detectable"])
    return f"{row['verdict']} {f'{seen}%' if seen < 1000 else '>10x'}"


def difference(row: Row) -> str:
    """All that is known of how an output differs."""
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


def largest(row: Row) -> str:
    """The largest difference, with a star if the output counts as changed."""
    return levels(row["max_abs_diff"]) + ("*" if row["output_changed"] else "")


def loaded(cell: Row) -> str:
    """A cell's proof in one line."""
    found = cell["loaded"]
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
