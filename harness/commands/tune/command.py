"""Run `tune`: try settings briefly, and then compare the best of them in an ordinary run."""

from dataclasses import replace
from pathlib import Path

from harness.commands.finish import Report, check_free, finish
from harness.commands.loader_cells import choose_cells
from harness.commands.tune.advice import describe
from harness.commands.tune.cases import setting_case
from harness.commands.tune.failures import run_error
from harness.commands.tune.options import TuneOptions
from harness.commands.tune.scouting import scout
from harness.commands.tune.search import SettingSearch
from harness.commands.tune.types import Tuning
from harness.data.whole import locate
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.cases import with_data
from harness.experiment.locks import Locked, lock_matrix
from harness.experiment.options import ChosenCells, ExperimentOptions
from harness.experiment.run import run_experiment
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure.options import MeasureOptions
from harness.progress import Progress
from harness.results.run import Run
from harness.suites.loaders import AS_WRITTEN

NOT_TRIED = "the other cells run only the leading setting"


def tune(
    own_matrix: Matrix | None, options: TuneOptions, progress: Progress
) -> tuple[Report, Tuning]:
    check_free(options.folder)
    environment = choose_cells(
        own_matrix, options.loader.path, options.requirements, options.python
    )
    matrix = with_data(environment.matrix, options.data)
    # Refuse a bad glob or bad data before anything is locked.
    chosen = select_cells(matrix, options.cells)
    if matrix.data:
        locate(matrix.data)
    builder = CellBuilder(options.engine, progress, chosen)
    locked = lock_matrix(matrix, builder.cache, progress)
    if environment.keeps_lock:
        locked.save()

    first, search = scout(options, locked, builder, environment.how_to_add)
    results = own_matrix.results_path if own_matrix else Path("results")
    run = _compare(options, locked, builder, first, search, results)
    if not run.works(first.cell.id, setting_case(options, locked.matrix, AS_WRITTEN).id):
        raise run_error(options.loader, run, environment.how_to_add)

    report = finish(run, progress)
    return report, describe(report, options.loader, search, environment.note)


def _compare(
    options: TuneOptions,
    locked: Locked,
    builder: CellBuilder,
    first: BuildResult,
    search: SettingSearch,
    results: Path,
) -> Run:
    """Time the finalists in the first cell, and the leading setting in every cell."""
    matrix = replace(locked.matrix, named_baseline=first.cell)
    others = [cell for cell in select_cells(matrix, options.cells) if cell != first.cell]
    files = {cell: locked.files(cell) for cell in (first.cell, *others)}
    cases = [setting_case(options, matrix, each) for each in (AS_WRITTEN, *search.finalists())]
    lead = setting_case(options, matrix, search.lead()).id
    skipped = {
        (cell.id, case.id): NOT_TRIED for cell in others for case in cases if case.id != lead
    }
    return run_experiment(
        ChosenCells(files, locked.lock, built=[first]),
        cases,
        ExperimentOptions(
            builder,
            options.folder,
            results,
            measure=MeasureOptions(budget=options.budget, timeout=options.timeout),
            threshold=matrix.threshold,
            tolerance=matrix.tolerance,
            recommends=True,
            skipped=skipped,
        ),
    )
