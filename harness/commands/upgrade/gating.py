"""Measure a set of pins against OLD as its former self, with the whole gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.document.gate import Gate, UncheckedCause
from harness.analysis.gate.regressions import gated_document
from harness.analysis.run import RunAnalysis
from harness.commands.upgrade.environments import EnvironmentRange
from harness.errors import Error, InputError
from harness.experiment.builder import BuildResult
from harness.experiment.options import ChosenCells, ExperimentOptions
from harness.experiment.run import run_experiment
from harness.measure.options import MeasureOptions
from harness.packages.lock.cell_files import AnyRecipe
from harness.results import store
from harness.results.kinds import ChangeKind, Status
from harness.results.run import Run
from harness.search.sets import PinnedVersions
from harness.search.trials import TrialRunner
from harness.suites import Case


@dataclass(frozen=True)
class UpgradeGate:
    trials: TrialRunner
    between: EnvironmentRange
    cases: Sequence[Case]
    kinds: Sequence[ChangeKind]
    # Whether the user chose the kinds, or they are the default.
    named_kinds: bool = False

    def build(self, pins: PinnedVersions, must_build: bool = False) -> AnyRecipe:
        """Build a set. If that fails, it is a regression, unless the set cannot even be locked."""
        setup = self.between.setup(pins)
        reason, built = self.trials.why_unbuildable(setup), self.trials.built.get(setup.name)
        if built is None or (reason and must_build):
            raise (Error if built else InputError)(
                f"{setup.name} cannot be installed on Python {self.between.python}: {reason}",
                "Correct the file, or choose another Python with --python.",
            )
        return built.recipe

    def measure(self, pins: PinnedVersions, folder: Path) -> Run:
        builder, limits, old = self.trials.builder, self.trials.limits, self.between.whole.before
        name = self.between.file.name
        cell = self.between.cell(pins, name)
        recipes = {cell: self.build(pins)}
        is_new = pins == self.between.whole.after
        refusal = self.between.change.refusal if is_new else None
        if pins != old or refusal:
            former = replace(self.between.cell(old, name), former=True)
            recipes[former] = self.build(old)
        refused = []
        if refusal:
            refused.append(BuildResult(cell, recipes[cell], status=Status.FAILED, reason=refusal))
        timed = ChangeKind.SLOWER in self.kinds and pins != old and not refusal
        options = ExperimentOptions(
            builder,
            folder,
            measure=MeasureOptions(
                not timed, limits.budget, limits.timeout, timed=timed, traced=True
            ),
            threshold=limits.threshold,
            tolerance=limits.tolerance,
            gate=self.kinds,
            details={"upgrade": True},
        )
        cells = ChosenCells(recipes, self.trials.lock, built=refused)
        run = run_experiment(cells, self.cases, options)
        if not self.named_kinds and (absent := _absent_kinds(run)):
            run.plan = replace(run.plan, gate=[kind for kind in self.kinds if kind not in absent])
            store.write_plan(folder, run.plan, {})
        return run


def _absent_kinds(run: Run) -> set[ChangeKind]:
    """Return the kinds of which no case has anything, as when the one script has no run()."""
    causes = {UncheckedCause.NO_OUTPUT}
    if all(event.get("untimed") for event in run.cases.values() if event["status"] == Status.OK):
        causes.add(UncheckedCause.UNTIMED)
    return {row["kind"] for row in gate_of(run)["unchecked"] if row["cause"] in causes}


def gate_of(run: Run) -> Gate:
    gate = gated_document(RunAnalysis(run))["gate"]
    assert gate
    return gate
