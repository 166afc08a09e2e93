"""Run `tune`: try settings briefly, and then compare the best of them in an ordinary run."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.analysis.document.groups import group_by
from harness.commands.finish import Report, check_free, finish
from harness.commands.tune import recipes
from harness.commands.tune.advice import describe
from harness.commands.tune.environment import TuningCells, choose_environment
from harness.commands.tune.failures import loader_error
from harness.commands.tune.scouting import try_setting
from harness.commands.tune.search import SettingSearch
from harness.commands.tune.types import Tuning
from harness.data.whole import locate
from harness.engines import host
from harness.errors import Error
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.cases import with_data
from harness.experiment.locks import Locked, lock_matrix
from harness.experiment.options import ChosenCells, ExperimentOptions, TryCase
from harness.experiment.run import run_experiment
from harness.matrix.axes import NONE
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure.options import MeasureOptions
from harness.probe.protocol.loaders import Setting
from harness.progress import Progress
from harness.results.run import Run
from harness.suites import Case, loader_case
from harness.suites.image_outputs import with_image_outputs
from harness.suites.loaders import AS_WRITTEN, SPAN_SECONDS
from harness.suites.references import Reference

BRIEF_SPAN_SECONDS = 0.5
# Eight images of 224x224. Every setting has an output, and most are compared with nothing.
KEPT_VALUES = 1_300_000
NOT_TRIED = "the other cells run only the leading setting"


@dataclass(frozen=True)
class TuneOptions:
    loader: Reference
    engine: str | None = None
    data: tuple[str, ...] = ()
    requirements: Path | None = None
    cells: Sequence[str] = ()
    budget: float | None = None
    timeout: float = MeasureOptions.timeout
    folder: Path | None = None
    image_outputs: Sequence[str] = ()


def tune(matrix: Matrix | None, request: TuneOptions, progress: Progress) -> tuple[Report, Tuning]:
    check_free(request.folder)
    environment = choose_environment(matrix, request.requirements, request.loader.path)
    chosen = with_data(environment.matrix, request.data)
    select_cells(chosen, request.cells)
    if chosen.data:
        locate(chosen.data)
    builder = CellBuilder(request.engine, progress)
    locked = lock_matrix(chosen, builder.cache, progress)
    if environment.keeps_lock:
        locked.save()
    tuner = _Tuner(request, environment, locked, builder)
    first, search = tuner.search()
    results = matrix.results_path if matrix else Path("results")
    run = tuner.compare(first, search, results)
    if not run.works(first.cell.id, tuner.case(AS_WRITTEN).id):
        raise tuner.error(run, first.cell.id)
    report = finish(run, progress)
    tuning = describe(report, request.loader, search, environment.note)
    recipes.write_code(report)
    return report, tuning


def _with_other_modules(cells: Sequence[Cell]) -> list[Cell]:
    """Leave out each cell that has the same packages as an earlier one, in whatever versions."""

    def packages(cell: Cell) -> object:
        chosen = frozenset(name for name, value in cell.packages.items() if value != NONE)
        return cell.torch == NONE, cell.image, cell.pins, chosen

    return [alike[0] for alike in group_by(cells, packages).values()]


@dataclass(frozen=True)
class _Tuner:
    request: TuneOptions
    environment: TuningCells
    locked: Locked
    builder: CellBuilder

    def case(self, setting: Setting, brief: bool = False) -> Case:
        matrix = self.locked.matrix
        case = matrix.placed(loader_case(self.request.loader, matrix.data, setting))
        (case,) = with_image_outputs([case], self.request.image_outputs)
        own = {
            "span": BRIEF_SPAN_SECONDS if brief else SPAN_SECONDS,
            "kept_values": 1 if brief else KEPT_VALUES,
            "searched": True,
            "profile": brief and setting == AS_WRITTEN,
        }
        return replace(case, params={**case.params, **own})

    def search(self) -> tuple[BuildResult, SettingSearch]:
        """Search in the baseline or, if it lacks a module, in the first cell that has it."""
        matrix, errors = self.locked.matrix, []
        for cell in _with_other_modules(
            [matrix.baseline, *select_cells(matrix, self.request.cells)]
        ):
            (built,) = self.builder.build_recipes({cell: self.locked.recipe(cell)})
            if built.runtime is None:
                raise Error(f"{cell.id} cannot run: {built.reason}")
            run, search = self._scout(built)
            if search:
                return built, search
            errors.append(self.error(run, cell.id))
            if not any(event.get("module") for event in run.cases.values()):
                raise errors[-1]
        raise errors[0]

    def _scout(self, built: BuildResult) -> tuple[Run, SettingSearch | None]:
        """Try settings in one cell. There is no search if the loader fails as it is written."""
        progress, brief = self.builder.progress, partial(self.case, brief=True)
        cores = min(len(host.cpus()), math.ceil(host.cpu_quota() or 1 << 20))
        search = None

        def explore(try_case: TryCase) -> None:
            nonlocal search
            attempt = partial(try_setting, try_case, brief)
            with progress.task("Measuring the loader as it is written"):
                given = attempt(AS_WRITTEN)
            if given.facts:
                memory = min(host.memory_bytes(), host.memory_limit())
                search = SettingSearch(given, attempt, cores, memory)
                with progress.task("Trying workers, threads and prefetching"):
                    search.run()

        cells = ChosenCells.of_built([built], self.locked.lock)
        measure = MeasureOptions(timeout=self.request.timeout)
        with tempfile.TemporaryDirectory(dir=self.builder.cache.folder("scratch")) as folder:
            options = ExperimentOptions(
                self.builder, Path(folder), measure=measure, explore=explore
            )
            run = run_experiment(cells, [brief(AS_WRITTEN)], options)
        return run, search

    def compare(self, first: BuildResult, search: SettingSearch, results: Path) -> Run:
        """Time the finalists in the first cell, and the leading setting in every cell."""
        matrix, builder = replace(self.locked.matrix, named_baseline=first.cell), self.builder
        others = [cell for cell in select_cells(matrix, self.request.cells) if cell != first.cell]
        files = {cell: self.locked.recipe(cell) for cell in (first.cell, *others)}
        cases = [self.case(setting) for setting in (AS_WRITTEN, *search.finalists())]
        cases += recipes.cases_like(search.profile, matrix.data, builder)
        lead = self.case(search.lead()).id
        options = ExperimentOptions(
            builder,
            self.request.folder,
            results,
            measure=MeasureOptions(budget=self.request.budget, timeout=self.request.timeout),
            threshold=matrix.threshold,
            tolerance=matrix.tolerance,
            recommends=True,
            skipped={
                (cell.id, case.id): NOT_TRIED
                for cell in others
                for case in cases
                if case.id != lead
            },
        )
        return run_experiment(ChosenCells(files, self.locked.lock, built=[first]), cases, options)

    def error(self, run: Run, cell: str) -> Error:
        if event := run.cases.get((cell, self.case(AS_WRITTEN).id)):
            how_to_add = self.environment.how_to_add
            return loader_error(self.request.loader, event, how_to_add, run.plan.engine)
        return Error(f"{cell} cannot run: {run.cell_status(cell).reason}")
