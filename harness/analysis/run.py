"""A run with the analyses that the parts of its document share."""

from harness.analysis.contrasts import Contrasts
from harness.analysis.document.fields import Row, output_fields
from harness.analysis.drift import steady_blocks
from harness.analysis.pixels import Difference, Pixels, Stage
from harness.analysis.timings import timings, upgrade_timings
from harness.results.run import OK, Pair, Run


class RunAnalysis:
    def __init__(self, run: Run, threshold: float | None = None) -> None:
        self.run = run
        self.threshold = threshold or run.plan.threshold
        steady = steady_blocks(run)
        self.timed = timings(run, threshold, steady)
        self.upgrade_timed = upgrade_timings(run, threshold, steady)
        self.contrasts = Contrasts(steady, self.timed, self.threshold)
        self.pixels = Pixels(run.blob)
        # Most cells give the same few outputs, so each pair of those is compared once.
        kinds: dict[str, int] = {}
        self._kinds = {
            key: kinds.setdefault(str(self.stages(*key)), len(kinds))
            for key in (*((pair, "") for pair in run.cases), *run.stages_beside)
        }
        self._differences: dict[tuple[int, int, bool], dict[str, Difference | None]] = {}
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

    def stages(self, pair: Pair, beside: str = "") -> list[Stage]:
        """As they were on the machine that measured the cell `beside`."""
        own = self.run.stages_beside.get((pair, beside))
        return list(own or self.run.cases[pair].get("stages", ()))

    def differences(self, own: Pair, other: Pair) -> dict[str, Difference | None]:
        """For each stage of `own`. None where there is nothing to compare it with."""
        key = self._kind(own, other[0]), self._kind(other, own[0]), own[1] == other[1]
        if key not in self._differences:
            self._differences[key] = self._compare(own, other)
        return self._differences[key]

    def output_fields(self, own: Pair, other: Pair) -> Row:
        return output_fields(self.differences(own, other), self.run.plan.tolerance)

    def _kind(self, pair: Pair, beside: str) -> int:
        return self._kinds.get((pair, beside), self._kinds[pair, ""])

    def _compare(self, own: Pair, other: Pair) -> dict[str, Difference | None]:
        ours, theirs = self.stages(own, other[0]), self.stages(other, own[0])
        named = {stage["name"]: stage for stage in theirs}
        found: dict[str, Difference | None] = {}
        for stage in ours:
            name = stage["name"]
            if own[1] == other[1]:
                changed = Difference(note="the stages changed")
                found[name] = self.pixels.compare(stage, named[name]) if name in named else changed
            elif stage is ours[-1] and theirs:
                found[name] = self.pixels.compare(stage, theirs[-1], types=False)
            elif name in named and _shapes(stage) == _shapes(named[name]):
                found[name] = self.pixels.compare(stage, named[name], types=False)
            else:
                # Pipelines order their stages differently, so not every stage has a counterpart.
                found[name] = None
        return found

    def _firsts(self, cases: list[str]) -> dict[Pair, Pair]:
        """For each of a family's cases in each cell that timed several, the cell's first."""
        firsts: dict[Pair, Pair] = {}
        for cell in self.run.plan.cells:
            pairs = [(cell.id, case) for case in cases if (cell.id, case) in self.timed]
            if len(pairs) > 1 and self.run.cell_status(cell.id)[0] == OK:
                firsts |= dict.fromkeys(pairs, pairs[0])
        return firsts


def _shapes(stage: Stage) -> list[list[int]]:
    return [array["shape"] for array in stage["arrays"]]
