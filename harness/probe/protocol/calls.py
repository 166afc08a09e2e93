"""Read the outputs of a script's calls from its stage."""

from __future__ import annotations

from typing import Iterator

from .outputs import ArrayInfo, CallOutput, StageOutput

# Every run() is called this often, however slow it is.
FEWEST_CALLS = 4
# The name of the part that is neither an array nor a file.
VALUE = ""


def call(stage: StageOutput, number: int) -> CallOutput:
    earlier = [later for later in stage.get("later", []) if later["call"] <= number]
    return earlier[-1] if earlier else stage


def paired(own: StageOutput, other: StageOutput) -> Iterator[tuple[int, CallOutput, CallOutput]]:
    """Yield the first call, and each later one that both made and in which an output changed."""
    made = min(own.get("calls", 1), other.get("calls", 1))
    numbers = {later["call"] for stage in (own, other) for later in stage.get("later", [])}
    for number in sorted({1} | numbers):
        if number <= made:
            yield number, call(own, number), call(other, number)


def all_arrays(stage: StageOutput) -> list[ArrayInfo]:
    later = [array for output in stage.get("later", []) for array in output["arrays"]]
    return stage["arrays"] + later


def parts(output: CallOutput) -> set[tuple[str, str]]:
    """Return the name and the hash of each part."""
    arrays = {(a.get("place", VALUE), f"{a['shape']} {a['sha256']}") for a in output["arrays"]}
    return {(VALUE, output.get("text_sha256", "")), *output.get("files", {}).items(), *arrays}


def differing_parts(own: StageOutput, other: StageOutput) -> list[str]:
    pairs = paired(own, other)
    return sorted({name for _, ours, theirs in pairs for name, _ in parts(ours) ^ parts(theirs)})
