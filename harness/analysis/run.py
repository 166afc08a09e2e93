"""Analyse a run once, for all the parts of its document."""

from collections import defaultdict
from functools import cached_property

from harness.analysis.outputs import stored as differences
from harness.analysis.outputs.compare import Differences, compare_outputs, output_fields
from harness.analysis.outputs.fields import OutputFields
from harness.analysis.outputs.pixels import PixelComparer
from harness.analysis.timing.contrasts import ComparedKeys, Contrasts
from harness.analysis.timing.drift import steady_blocks
from harness.analysis.timing.effects import AxisEffect, effects
from harness.analysis.timing.timings import timings, upgrade_timings
from harness.probe.protocol.outputs import StageOutput
from harness.results.kinds import Status
from harness.results.run import ResultKey, Run

OutputsKey = tuple[int, int, bool]


class RunAnalysis:
    def __init__(self, run: Run, threshold: float | None = None) -> None:
        self.run = run
        self.threshold = threshold or run.plan.threshold
        steady = steady_blocks(run)
        self.timed = timings(run, threshold, steady)
        self.upgrade_timed = upgrade_timings(run, threshold, steady)
        self.contrasts = Contrasts(steady, self.timed, self.threshold)
        self.pixels = PixelComparer(run.blob)
        # Most cells give the same few outputs, so each pair of those is compared once.
        self._distinct: dict[str, list[list[StageOutput]]] = defaultdict(list)
        self._output_numbers = {
            key: self._identify(run.stages(*key))
            for key in (*((pair, "") for pair in run.cases), *run.stages_beside)
        }
        self._differences: dict[OutputsKey, Differences] = {}
        self._stored = differences.read(run.folder)
        self._compared: dict[OutputsKey, tuple[list[StageOutput], list[StageOutput], bool]] = {}
        self._output_fields: dict[OutputsKey, OutputFields] = {}
        # A case with no family is a family of one, under its own name.
        self.families: dict[str, list[str]] = {}
        for case in run.plan.cases:
            self.families.setdefault(case.family or case.id, []).append(case.id)
        self.first_pipelines = {name: self._firsts(cases) for name, cases in self.families.items()}
        self.contrasts.settle(
            [
                [(pair, first) for pair, first in firsts.items() if pair != first]
                for firsts in self.first_pipelines.values()
            ]
        )

    @cached_property
    def effects(self) -> list[AxisEffect]:
        return effects(self.run, self.contrasts)

    @cached_property
    def effect_of(self) -> dict[ComparedKeys, AxisEffect]:
        """Map each comparison that isolates an axis to the effect that it is part of."""
        return {both: effect for effect in self.effects for both in effect.pairs}

    def outputs_key(self, own: ResultKey, other: ResultKey) -> OutputsKey:
        """Return a key that is equal for all comparisons of the same two outputs."""
        numbers = self._output_number(own, other[0]), self._output_number(other, own[0])
        return *numbers, own[1] == other[1]

    def differences(self, own: ResultKey, other: ResultKey) -> Differences:
        """Compare the outputs. In a merged run, take both from the same machine."""
        key = self.outputs_key(own, other)
        if key not in self._differences:
            ours, theirs = self.run.stages(own, other[0]), self.run.stages(other, own[0])
            sides = self._compared[key] = ours, theirs, own[1] == other[1]
            stored = self._stored.get(differences.key_of(*sides)) if self._stored else None
            self._differences[key] = stored or compare_outputs(self.pixels, *sides)
        return self._differences[key]

    def comparisons(self) -> dict[str, Differences]:
        """Return each comparison of outputs so far, as a run without pixels stores them."""
        compared = self._compared.items()
        return {differences.key_of(*sides): self._differences[key] for key, sides in compared}

    def output_fields(self, own: ResultKey, other: ResultKey) -> OutputFields:
        key = self.outputs_key(own, other)
        if key not in self._output_fields:
            differences = self.differences(own, other)
            self._output_fields[key] = output_fields(differences, self.run.plan.tolerance)
        return self._output_fields[key]

    def _identify(self, stages: list[StageOutput]) -> int:
        """Return the same number for equal outputs. A few hashes narrow the search."""
        hashes = (array["sha256"] for stage in stages for array in stage["arrays"][:1])
        alike = self._distinct["".join(hashes) or str(stages)]
        if stages not in alike:
            alike.append(stages)
        return id(alike[alike.index(stages)])

    def _output_number(self, pair: ResultKey, beside: str) -> int:
        return self._output_numbers.get((pair, beside), self._output_numbers[pair, ""])

    def _firsts(self, cases: list[str]) -> dict[ResultKey, ResultKey]:
        """Map each case of a family to the first one in its cell, if the cell timed several."""
        firsts: dict[ResultKey, ResultKey] = {}
        for cell in self.run.plan.cells:
            pairs = [(cell.id, case) for case in cases if (cell.id, case) in self.timed]
            if len(pairs) > 1 and self.run.cell_status(cell.id).status == Status.OK:
                firsts |= dict.fromkeys(pairs, pairs[0])
        return firsts
