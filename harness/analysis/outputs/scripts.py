"""Compare the outputs of a user's script, call by call."""

from collections.abc import Set
from dataclasses import replace

from harness import words
from harness.analysis.outputs.fields import OutputState
from harness.analysis.outputs.pixels import NOT_STORED, Difference, PixelComparer, Unknown
from harness.analysis.outputs.rounding import same_but_for_rounding
from harness.probe.protocol.calls import LENGTH, VALUE, length_change, paired
from harness.probe.protocol.outputs import CallOutput, Floats, StageOutput

_NO_OUTPUT = Unknown(OutputState.NO_OUTPUT, "it has no output")
_NOT_REPEATABLE = Unknown(OutputState.NOT_REPEATABLE, "the output is not repeatable")
_OLDER = Unknown(OutputState.OLDER_FORMAT, "an older imgmatrix described the output in another way")


def compare_scripts(
    pixels: PixelComparer, own: StageOutput, other: StageOutput, types: bool
) -> Difference:
    """Return the largest difference of any call, and what could not be compared."""
    if "calls" not in own or "calls" not in other:
        return _across_formats(pixels, own, other, types)
    repeats = own.get("repeatable", True)
    if repeats != other.get("repeatable", True):
        # An older run saw only a loader's first batches, and those may repeat where others do not.
        if ("epoch" in own) != ("epoch" in other) and ("epoch" in own) != repeats:
            return Difference(unknown=_OLDER)
        return Difference(note=f"the output {'became' if repeats else 'stopped being'} repeatable")
    if own["empty"] and other["empty"]:
        return Difference(unknown=_NO_OUTPUT)
    unknown = _opaque(own, other) if repeats else _NOT_REPEATABLE
    if own.get("endless") != other.get("endless"):
        return Difference(unknown=unknown)  # One side may only have been too slow to end.
    unsteady = {*own.get("unsteady", ()), *other.get("unsteady", ())}
    found = []
    for number, ours, theirs in paired(own, other):
        ours, theirs = _without(unsteady, ours, theirs), _without(unsteady, theirs, ours)
        ours = _without_rounding(ours, theirs)
        one = pixels.compare(ours, theirs, types, other.get("normalizations", ()))
        one = one or Difference(unknown=NOT_STORED)
        note = _file_note(ours, theirs) or one.note
        if not note and ours["text_sha256"] != theirs["text_sha256"]:
            note = "the value changed"
        if note and number > 1:
            note = f"{note} in {'batch' if 'epoch' in own else 'call'} {number}"
        found.append(replace(one, note=note))
    worst = max(found, key=lambda each: each.max or 0)
    note = next((each.note for each in found if each.note), None)
    if LENGTH not in unsteady:
        note = length_change(own, other) or note
    unknown = (
        unknown
        or _unread(own, other)
        or next((each.unknown for each in found if each.unknown), None)
    )
    return replace(worst, note=note, unknown=unknown)


def _unread(own: StageOutput, other: StageOutput) -> Unknown | None:
    """An error on one side of a loader leaves the rest of the epoch with nothing to compare."""
    errors = [stage["epoch"].get("error") for stage in (own, other) if "epoch" in stage]
    if len(errors) == 2 and errors.count(None) == 1:
        reason = f"one side raises before the epoch's end: {errors[0] or errors[1]}"
        return Unknown(OutputState.RAISED, reason)
    return None


def _opaque(*stages: StageOutput) -> Unknown | None:
    parts = sorted({what for stage in stages for what in stage.get("opaque", ())})
    return Unknown(OutputState.OPAQUE, f"{words.some(parts)} cannot be compared") if parts else None


def _without(unsteady: Set[str], output: CallOutput, other: CallOutput) -> CallOutput:
    """Leave out the parts that do not repeat. If there are any, also those that `other` lacks."""
    if not unsteady:
        return output
    places = {array["place"] for array in other["arrays"]} - unsteady
    files = other["files"].keys() - unsteady
    return {
        "arrays": [array for array in output["arrays"] if array["place"] in places],
        "text_sha256": "" if VALUE in unsteady else output["text_sha256"],
        "files": {name: digest for name, digest in output["files"].items() if name in files},
        "floats": output.get("floats", {}),
    }


def _without_rounding(own: CallOutput, other: CallOutput) -> CallOutput:
    """Give `own` the other's hash for each part that differs only in the rounding of floats."""
    ours, theirs = own.get("floats", {}), other.get("floats", {})
    same = {name for name in ours.keys() & theirs.keys() if _same_floats(ours[name], theirs[name])}
    files = {name: digest for name, digest in other["files"].items() if name in same}
    text = other["text_sha256"] if VALUE in same else own["text_sha256"]
    return {"arrays": own["arrays"], "text_sha256": text, "files": own["files"] | files}


def _same_floats(own: Floats, other: Floats) -> bool:
    if own["rest"] != other["rest"]:
        return False
    # They have no common scale, so each is judged alone.
    triples = zip(own["values"], other["values"], own["dtypes"], strict=True)
    return all(a == b or same_but_for_rounding([a], [b], dtype) for a, b, dtype in triples)


def _file_note(own: CallOutput, other: CallOutput) -> str | None:
    ours, theirs = own["files"], other["files"]
    for name in sorted({*ours, *theirs}):
        if name not in ours or name not in theirs:
            return f"the file {name} is {'new' if name in ours else 'no longer written'}"
        if ours[name] != theirs[name]:
            return f"the file {name} changed"
    return None


def _across_formats(
    pixels: PixelComparer, own: StageOutput, other: StageOutput, types: bool
) -> Difference:
    """Compare with an older run, which has only the first call, with no files and no seeds."""
    new = own if "calls" in own else other
    alike = own.get("text_sha256") == other.get("text_sha256")
    if new["empty"] and alike:
        return Difference(unknown=_NO_OUTPUT)
    if not alike or new["files"] or new["later"] or new.get("repeatable") is False:
        return Difference(unknown=_OLDER)
    found = pixels.compare(own, other, types, new.get("normalizations", ()))
    found = found or Difference(unknown=NOT_STORED)
    return replace(found, unknown=_opaque(new) or found.unknown)
