"""Read the outputs of a script's calls from its stage."""

from __future__ import annotations

from typing import Iterator

from .outputs import ArrayInfo, CallOutput, StageOutput

# Every run() is called this often, however slow it is.
FEWEST_CALLS = 4
# The name of the part that is neither an array nor a file.
VALUE = ""
# The name of the part that is the length of a loader's epoch.
LENGTH = "<length>"


def call(stage: StageOutput, number: int) -> CallOutput:
    earlier = [later for later in stage.get("later", []) if later["call"] <= number]
    return earlier[-1] if earlier else stage


def paired(own: StageOutput, other: StageOutput) -> Iterator[tuple[int, CallOutput, CallOutput]]:
    """Yield the first call, and each later one that both made and in which an output changed."""
    if "epoch" in own or "epoch" in other:
        yield from _paired_batches(own, other)
        return
    made = min(own.get("calls", 1), other.get("calls", 1))
    numbers = {later["call"] for stage in (own, other) for later in stage.get("later", [])}
    for number in sorted({1} | numbers):
        if number <= made:
            yield number, call(own, number), call(other, number)


def _paired_batches(
    own: StageOutput, other: StageOutput
) -> Iterator[tuple[int, CallOutput, CallOutput]]:
    """Yield a loader's first batches, and each later one that both sides have kept."""
    yield 1, own, other
    if len({stage["epoch"]["skipping"] for stage in (own, other) if "epoch" in stage}) > 1:
        return
    theirs = {later["call"]: later for later in other.get("later", [])}
    for ours in own.get("later", []):
        if ours["call"] in theirs:
            yield ours["call"], ours, theirs[ours["call"]]


def length_change(own: StageOutput, other: StageOutput) -> str | None:
    """Say how the epoch's length differs from the other's, if it is known to differ."""
    if "epoch" not in own or "epoch" not in other:
        return None
    ours, theirs = own["epoch"], other["epoch"]
    samples, batches = (ours["samples"], theirs["samples"]), (ours["batches"], theirs["batches"])
    for unit, counts in (("samples", samples), ("batches", batches)):
        shorter = ours if counts[0] < counts[1] else theirs
        if counts[0] != counts[1] and shorter["ended"]:
            now, before = (
                f"{count:,}" if side["ended"] else f"at least {count:,}"
                for side, count in zip((ours, theirs), counts)
            )
            return f"an epoch has {now} {unit}, against {before}"
    if "len" in ours and "len" in theirs and ours["len"] != theirs["len"]:
        return f"its len() is {ours['len']:,}, against {theirs['len']:,}"
    return None


def all_arrays(stage: StageOutput) -> list[ArrayInfo]:
    later = [array for output in stage.get("later", []) for array in output["arrays"]]
    return stage["arrays"] + later


def parts(output: CallOutput) -> set[tuple[str, str]]:
    """Return the name and the hash of each part."""
    arrays = {(a.get("place", VALUE), f"{a['shape']} {a['sha256']}") for a in output["arrays"]}
    return {(VALUE, output.get("text_sha256", "")), *output.get("files", {}).items(), *arrays}


def differing_parts(own: StageOutput, other: StageOutput) -> list[str]:
    pairs = paired(own, other)
    names = {name for _, ours, theirs in pairs for name, _ in parts(ours) ^ parts(theirs)}
    if length_change(own, other):
        names.add(LENGTH)
    return sorted(names)
