"""Compare the output of a case on two nights."""

from typing import NamedTuple

from harness.analysis.outputs.compare import compare_outputs, output_fields
from harness.analysis.outputs.fields import OutputState
from harness.analysis.outputs.pixels import PixelComparer
from harness.commands.history.summaries import Night
from harness.results.run import read_blob
from harness.results.summary import NightlyResult


class OutputChange(NamedTuple):
    # None if the outputs could not be compared.
    changed: bool | None
    state: OutputState = OutputState.COMPARED
    max_abs_diff: float | None = None


class NightlyOutputs:
    """Compares each two outputs once, since most stay the same for months."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str, float], OutputChange] = {}

    def compare(
        self, old: Night, before: NightlyResult, new: Night, after: NightlyResult
    ) -> OutputChange:
        if before.output is None or after.output is None:
            return _by_reference(before, after)
        found = self.by_pixels(old, before, new, after)
        if found.state != OutputState.NOT_STORED:
            return found
        # The hashes differ, and the pixels are gone. That night's upgrade may have seen them.
        for row in new.upgrade:
            if (row.cell, row.case) == (after.cell, after.case) and row.output_changed is not None:
                return OutputChange(row.output_changed)
        # Another kind of CPU may only round differently.
        return OutputChange(True) if old.cpu_of(before.cell) == new.cpu_of(after.cell) else found

    def by_pixels(
        self, old: Night, before: NightlyResult, new: Night, after: NightlyResult
    ) -> OutputChange:
        if before.output is None or after.output is None:
            return OutputChange(None, OutputState.OLDER_FORMAT)
        key = before.output, after.output, new.tolerance
        if key not in self._known:
            self._known[key] = _by_pixels(old, before.output, new, after.output)
        return self._known[key]


def _by_pixels(old: Night, before: str, new: Night, after: str) -> OutputChange:
    pixels = PixelComparer(lambda sha: read_blob(new.folder, sha) or read_blob(old.folder, sha))
    stages = compare_outputs(pixels, [new.outputs[after]], [old.outputs[before]])
    fields = output_fields(stages, new.tolerance)
    state = fields["output_state"] or OutputState.NOT_STORED
    return OutputChange(fields["output_changed"], state, fields["max_abs_diff"])


def _by_reference(before: NightlyResult, after: NightlyResult) -> OutputChange:
    """Use an older summary, which tells only whether an output is like the reference cell's."""
    if {before.output_changed, after.output_changed} == {True, False}:
        return OutputChange(True)
    return OutputChange(None, OutputState.OLDER_FORMAT)
