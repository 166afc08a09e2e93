"""Turn the figures of a row into text, the same in every format."""

import math
from collections.abc import Mapping

from harness.analysis.document.types import (
    LoadedLibraries,
    OutputFields,
    OutputState,
    RatioFields,
    ResultRow,
)
from harness.analysis.outputs.fields import NO_IMAGE
from harness.matrix.axes import BUNDLED, Form, axis_named
from harness.matrix.cells import AS_IS
from harness.results.kinds import Basis, Verdict
from harness.suites import parse_case_id
from harness.words import amount, decibels, levels, listed, percent, share, significant

_NOT_COMPARED = "not compared"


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


def gain(row: RatioFields) -> str:
    mean, low, high = map(saving, (row["ratio"], row["ratio_high"], row["ratio_low"]))
    return f"{mean} less time (95% interval {low} to {high})"


def saving(ratio: float | None) -> str:
    return percent(1 - (ratio or 1))


def verdict(row: RatioFields) -> str:
    """Return the verdict. Give the basis if it was not measured, and a bound if it is open."""
    if row["basis"] == Basis.SAME_CODE:
        return str(Basis.SAME_CODE)
    return bound(row) if row["verdict"] == Verdict.INCONCLUSIVE else str(row["verdict"] or "-")


def bound_share(row: RatioFields) -> float:
    """Return the largest change that the interval allows. With no interval, take the ratio."""
    ends = (row["ratio_low"], row["ratio"], row["ratio_high"])
    return max((abs(end - 1) for end in ends if end is not None), default=0.0)


def bound(row: RatioFields) -> str:
    most = math.ceil(100 * bound_share(row))
    return f"within ±{most}%" if most < 1000 else "no useful bound"


def difference(row: OutputFields) -> str:
    """Describe in full how an output differs."""
    if row["output_changed"] is None or not row["max_abs_diff"] or row["output_scale"] == NO_IMAGE:
        return brief_difference(row)
    figures = (
        f"{_up_to(row)}, mean {levels(row['mean_abs_diff'])}, "
        f"{share(row['differing_share'])} of values, PSNR {decibels(row['psnr'])}"
    )
    stage = f"from the {row['first_changed_stage']} stage"
    return ", ".join(filter(None, (row["output_note"], figures, stage, _scale(row))))


def brief_difference(row: OutputFields) -> str:
    if row["output_state"] == OutputState.NO_OUTPUT:
        return "no output, so only time is compared"
    if row["output_changed"] is None:
        return ": ".join(filter(None, (_NOT_COMPARED, row["output_note"])))
    if row["output_note"] or not row["max_abs_diff"]:
        return row["output_note"] or "identical"
    return ", ".join(filter(None, (_up_to(row), _scale(row))))


def origin(row: OutputFields) -> str:
    """Say briefly why an output counts as changed, and on what scale it was compared."""
    cause = None
    if row["output_changed"] and row["output_note"]:
        cause = row["output_note"]
    elif row["output_changed"] and row["first_changed_stage"]:
        cause = f"from {row['first_changed_stage']}"
    return ", ".join(filter(None, (cause, _scale(row))))


def largest(row: OutputFields) -> str:
    """Return the largest difference, with a star if the output counts as changed."""
    if row["output_state"] not in (None, OutputState.COMPARED):
        return "no output" if row["output_state"] == OutputState.NO_OUTPUT else _NOT_COMPARED
    return levels(row["max_abs_diff"]) + ("*" if row["output_changed"] else "")


def growth(row: ResultRow) -> str:
    return f"keeps {row['growth_bytes']:,} bytes with each call" if row["growth_bytes"] else ""


def notes(row: ResultRow, baseline: str) -> str:
    """Describe what the figures of a result leave out."""
    shared = row["timed_in"] not in (None, row["cell"]) and row["basis"] != Basis.SAME_CODE
    found = []
    if row["against"] not in (baseline, row["cell"]):
        found.append(f"against {row['against']}")
    if shared:
        found.append(f"same-code as {row['timed_in']}")
    if row["repeatable"] is False:
        found.append("its output does not repeat")
    if row["growth_bytes"]:
        found.append(growth(row))
    return "; ".join(found)


def values(axes: Mapping[str, str]) -> str:
    """Name the values of some axes, as in `pillow==12.1.1 and torch 2.1.2`."""
    if "image" in axes:
        return f"the image {axes['image']}"
    named: dict[str, str] = {}
    for name, value in axes.items():
        axis = axis_named(name)
        if value == AS_IS:
            continue
        if axis.leader and axis.form is Form.WORD and axis.leader in axes:
            if value != axis.unset and axis.leader in named:
                named[axis.leader] += f" ({value})"
        elif axis.form is Form.PACKAGE and not axis.leader and value != BUNDLED:
            named[name] = value
        else:
            named[name] = f"{axis.name} {value}"
    return listed(list(named.values()))


def _up_to(row: OutputFields) -> str:
    unit = "level" if row["max_abs_diff"] == 1 else "levels"
    return f"up to {levels(row['max_abs_diff'])} {unit}"


def _scale(row: OutputFields) -> str:
    return f"scale: {row['output_scale']}" if row["output_scale"] else ""


def loaded(found: LoadedLibraries) -> str:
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
