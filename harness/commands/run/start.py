"""Choose the cells, cases and options of `run`: those of a new run, or of the one to resume."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.commands.finish import check_free
from harness.commands.run import edits, omissions, resume
from harness.commands.run.finish import lock_digest
from harness.commands.run.options import RunOptions
from harness.engines import host
from harness.experiment.against.former import former_at
from harness.experiment.against.revision import Revision
from harness.experiment.builder import CellBuilder
from harness.experiment.inputs import inputs_of
from harness.experiment.locks import Locked, lock_matrix, upgrade_matrix, upgrade_to
from harness.experiment.options import ChosenCells, ExperimentOptions, PlanDetails
from harness.matrix import sharding
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.progress import Progress
from harness.results import store
from harness.results.plan import Shard
from harness.suites import Case


@dataclass(frozen=True)
class ChosenRun:
    """The arguments of `run_experiment`, and the matrix that they come from."""

    matrix: Matrix
    cells: ChosenCells
    cases: Sequence[Case]
    options: ExperimentOptions


@contextmanager
def choose_run(written: Matrix, given: RunOptions, progress: Progress) -> Iterator[ChosenRun]:
    """The copy of the ref that `--against` names lasts as long as this context."""
    folder = resume.find_run(written, given) if given.resume else None
    with ExitStack() as cleanup:
        if folder and not resume.is_failed_start(given, written, folder):
            yield _stored_run(written, given, folder, progress, cleanup)
        else:
            if given.resume:
                progress.say("There are no results to resume, so a new run begins.")
            yield _new_run(written, given, progress, cleanup)


def _stored_run(
    written: Matrix, given: RunOptions, folder: Path, progress: Progress, cleanup: ExitStack
) -> ChosenRun:
    run, matrix = store.read(folder), given.applied_to(written)
    plan = run.plan
    resume.check_options(given, plan, matrix, folder)
    planned = [cell for cell in matrix.cells if cell.id in {own.id for own in plan.cells}]
    builder, at_ref = CellBuilder(plan.engine, progress, planned), None
    if plan.against:
        revision = Revision.find(written.path.parent, plan.against["commit"])
        at_ref = cleanup.enter_context(former_at(revision, matrix, builder.cache))
        at_ref = replace(at_ref, renamed=plan.against.get("renamed_cases", {}))
    matrix, cells, cases = resume.restore(run, written, builder, matrix.data, at_ref)
    options = ExperimentOptions(
        builder,
        folder,
        resume=plan,
        measure=given.measure_options(plan.effort),
        recommends=True,
        model_of=matrix,
    )
    return ChosenRun(matrix, cells, cases, options)


def _new_run(
    written: Matrix, given: RunOptions, progress: Progress, cleanup: ExitStack
) -> ChosenRun:
    matrix = given.applied_to(written)
    # Refuse a bad folder, glob, ref or data set before anything is locked.
    check_free(given.folder)
    chosen = select_cells(matrix, given.cells)
    revision = None if given.against is None else Revision.find(matrix.path.parent, given.against)
    cases, builder = (
        given.select_cases(matrix),
        CellBuilder(given.engine, progress, matrix.cells if given.is_upgrade else chosen),
    )
    for data in {case.data for case in cases if case.data}:
        builder.sample(data)

    at_ref = None
    if revision:
        at_ref = cleanup.enter_context(former_at(revision, matrix, builder.cache))
        matrix = at_ref.installable(matrix, builder.cache)
    locked = _lock(matrix, given, builder)
    matrix = locked.matrix
    measured, judged, shard = _select_cells(locked, given)
    left_out = omissions.left_out(written, locked, given.cells)
    if at_ref:
        former_lock = at_ref.lock(locked, builder.cache, progress)
        cases, formers = at_ref.cases(cases), at_ref.former_files(judged, former_lock)
        against = at_ref.record(matrix, cases, former_lock)
        # Refuse requirements that cannot be judged before the run is stored.
        at_ref.file_changes(measured, builder.cache)
        left_out = {
            cell: why
            for cell, why in left_out.items()
            if not at_ref.why_impossible(cell, former_lock)
        }
    else:
        formers, against = locked.former_selves(judged), None

    cells = ChosenCells(
        {cell: locked.files(cell) for cell in measured} | formers,
        locked.lock,
        baseline=matrix.baseline.id,
        notes=locked.held_back,
        former_lock=former_lock if at_ref else locked.former,
        at_ref=at_ref,
    )
    details = PlanDetails(
        accept=list(matrix.accept),
        upgrade=given.has_formers,
        against=against,
        replaces=lock_digest(matrix.lock_path) if given.is_upgrade else "",
        shard=shard,
        left_out=left_out,
        matrix=edits.matrix_hashes(written, len(host.cpus())),
        inputs=inputs_of(cases),
        warnings=[*matrix.warnings, *omissions.accept_warnings(locked)],
        pre=given.pre,
    )
    options = ExperimentOptions(
        builder,
        given.folder,
        matrix.results_path,
        measure=given.measure_options(),
        threshold=matrix.threshold,
        tolerance=matrix.tolerance,
        gate=given.gate,
        details=details,
        recommends=True,
        model_of=matrix,
    )
    return ChosenRun(matrix, cells, cases, options)


def _select_cells(locked: Locked, given: RunOptions) -> tuple[list[Cell], list[Cell], Shard | None]:
    """Return the cells to measure, those to compare with their former selves, and the shard."""
    matrix = locked.matrix
    wanted = select_cells(matrix, given.cells)
    # An upgrade moves every cell that shares a part of the lock, so all of those are measured.
    cells = [cell for cell in matrix.cells if cell in wanted or locked.former_files(cell)]
    if given.shard is None:
        return cells, cells, None
    index, count = given.shard
    own = sharding.shares(cells, matrix.baseline, count)[index - 1]
    anchors = sharding.anchors(cells, matrix.baseline)
    measured = [cell for cell in cells if cell in own or cell in anchors]
    # Every shard measures the anchors, but only the first judges them.
    judged = own + anchors if index == 1 else own
    return measured, judged, Shard(index, count, [cell.id for cell in cells])


def _lock(matrix: Matrix, given: RunOptions, builder: CellBuilder) -> Locked:
    """Lock the matrix. An upgrade is saved only after the gate, and --against saves nothing."""
    cache, progress = builder.cache, builder.progress
    if given.to:
        return upgrade_to(matrix, given.to, cache, progress)
    if given.upgrade:
        return upgrade_matrix(matrix, cache, progress, given.pre, given.cells)
    locked = lock_matrix(matrix, cache, progress, given.pre)
    if given.against is None:
        locked.save_if_needed()
    return locked
