"""Try settings briefly in one cell. This run is thrown away, so it cannot bias the result."""

import math
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness.analysis.document.groups import group_by
from harness.analysis.timing import ratios
from harness.commands.tune.cases import brief_case
from harness.commands.tune.failures import run_error
from harness.commands.tune.options import TuneOptions
from harness.commands.tune.search import SettingSearch, SettingTrial
from harness.engines import host
from harness.errors import Error
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.locks import Locked
from harness.experiment.options import AuditCase, ChosenCells, ExperimentOptions, TryCase
from harness.experiment.run import run_experiment
from harness.matrix.axes import NONE
from harness.matrix.cells import Cell
from harness.matrix.selection import select_cells
from harness.measure.options import MeasureOptions
from harness.probe.protocol.loaders import Setting
from harness.results.kinds import Status
from harness.results.run import Run
from harness.suites.loaders import AS_WRITTEN, setting_name

REPEATS_SAMPLES = "each worker would yield every sample"


def scout(
    options: TuneOptions, locked: Locked, builder: CellBuilder, how_to_add: str
) -> tuple[BuildResult, SettingSearch]:
    """Search in the baseline or, if it lacks a module, in the first cell that has it.

    `how_to_add` tells the user how to get a missing package into a cell.
    """
    matrix = locked.matrix
    errors = []
    for cell in _with_other_modules([matrix.baseline, *select_cells(matrix, options.cells)]):
        (built,) = builder.build_cells({cell: locked.files(cell)})
        if built.runtime is None:
            raise Error(f"{cell.id} cannot run: {built.reason}")
        run, search = _search_in(built, options, locked, builder)
        if search:
            return built, search
        error = run_error(options.loader, run, how_to_add)
        lacks_module = any(event.get("module") for event in run.cases.values())
        if not lacks_module:
            raise error
        errors.append(error)
    raise errors[0]


def _with_other_modules(cells: Sequence[Cell]) -> list[Cell]:
    """Leave out each cell that has the same packages as an earlier one, in whatever versions."""

    def packages(cell: Cell) -> object:
        chosen = frozenset(name for name, value in cell.packages.items() if value != NONE)
        return cell.torch == NONE, cell.image, cell.existing, cell.user_environment, chosen

    return [alike[0] for alike in group_by(cells, packages).values()]


def _search_in(
    built: BuildResult, options: TuneOptions, locked: Locked, builder: CellBuilder
) -> tuple[Run, SettingSearch | None]:
    """Try settings in one cell. There is no search if the loader fails as it is written."""
    search = None

    def attempt(try_case: TryCase, setting: Setting) -> SettingTrial:
        case = brief_case(options, locked.matrix, setting)
        return _trial(try_case(case), case.id, setting)

    def explore(try_case: TryCase, audit: AuditCase) -> None:
        nonlocal search
        with builder.progress.task("Measuring the loader as it is written"):
            given = attempt(try_case, AS_WRITTEN)
        if given.facts:
            memory = min(host.memory_bytes(), host.memory_limit())
            search = SettingSearch(given, partial(attempt, try_case), _usable_cores(), memory)
            with builder.progress.task("Trying workers, threads and prefetching"):
                search.run()

    measure = MeasureOptions(timeout=options.timeout)
    with tempfile.TemporaryDirectory(dir=builder.cache.folder("scratch")) as folder:
        run = run_experiment(
            ChosenCells.of_built([built], locked.lock),
            [brief_case(options, locked.matrix, AS_WRITTEN)],
            ExperimentOptions(builder, Path(folder), measure=measure, explore=explore),
        )
    return run, search


def _usable_cores() -> int:
    cores = len(host.cpus())
    if quota := host.cpu_quota():
        return min(cores, math.ceil(quota))
    return cores


def _trial(run: Run, case: str, setting: Setting) -> SettingTrial:
    pair = run.plan.baseline, case
    status, reason = run.case_status(*pair)
    if status != Status.OK:
        return SettingTrial(reason=reason or f"{setting_name(setting)} did not run")
    facts = run.cases[pair]["loader"]
    if facts["repeats_samples"] and setting.workers is not None:
        return SettingTrial(0, facts, REPEATS_SAMPLES)
    return SettingTrial(1 / (ratios.seconds(run.blocks[pair], "wall") or 1), facts)
