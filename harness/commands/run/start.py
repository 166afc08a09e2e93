"""Plan a run or resume one, and then build, prove, measure and store it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from harness.commands.run import omissions
from harness.engines import host
from harness.experiment import edits, resume
from harness.experiment.against.former import Former, former_at
from harness.experiment.against.local import hide_edits
from harness.experiment.against.revision import Revision
from harness.experiment.builder import CellBuilder, planned_cell
from harness.experiment.finish import check_free
from harness.experiment.inputs import inputs_of
from harness.experiment.locks import Locked, lock_digest, lock_matrix, upgrade_matrix, upgrade_to
from harness.experiment.measuring import Job, make_plan, measure_into
from harness.experiment.options import RunOptions
from harness.experiment.rounds import RoundOptions
from harness.matrix import sharding
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure.case_runner import CaseOptions
from harness.packages.cache import write_atomically
from harness.packages.lock.cell_files import AnyRecipe
from harness.progress import Progress
from harness.results import store
from harness.results.plan import Effort, Shard
from harness.results.recorder import Recorder
from harness.suites import Case


@dataclass(frozen=True)
class Task:
    """A run whose plan is stored, with all that is needed to measure it."""

    recorder: Recorder
    builder: CellBuilder
    effort: RoundOptions
    locked: Locked
    recipes: dict[Cell, AnyRecipe]
    cases: Sequence[Case]
    at_ref: Former | None = None

    def measure(self) -> None:
        run = self.recorder.run
        on_images = {cell.id for cell in self.recipes if cell.image or cell.base_image}
        built = self.builder.build_recipes(self.recipes) if on_images or not run.finished else []
        for runtime in (item.runtime for item in built if item.runtime):
            if runtime.id in on_images and run.images.get(runtime.id) != runtime.target.id:
                if runtime.id in run.cells:
                    self.builder.progress.say(f"{runtime.id} has a new image, so it starts again.")
                self.recorder.raise_format()
                self.recorder.record(
                    {"event": "image", "cell": runtime.id, "id": runtime.target.id}
                )
        if run.finished:
            done = f"The run in {run.folder} is complete: nothing is left to measure."
            self.builder.progress.say(done)
        else:
            if self.at_ref:
                built = self.at_ref.as_pip_installs(built, self.builder.cache)
                built = [hide_edits(item, self.at_ref.copy, self.builder.cache) for item in built]
            job = Job(
                self.locked.matrix,
                self.locked.lock,
                built,
                self.cases,
                recommends=True,
                uses_model=True,
            )
            measure_into(self.recorder, job, self.builder, self.effort)


@contextmanager
def open_run(matrix: Matrix, request: RunOptions, progress: Progress) -> Iterator[Task]:
    """Reopen the stored run if the request resumes one, or else plan a new run."""
    options = CaseOptions(request.timeout or CaseOptions.timeout, measure_all=request.measure_all)
    effort = RoundOptions(request.one_round, request.rounds_budget, options)
    folder = resume.find_run(matrix, request) if request.resume else None
    if folder and not resume.is_failed_start(request, matrix, folder):
        plan = store.read_plan(folder)
        resume.check_options(request, plan, request.applied_to(matrix), folder)
        stored = plan.effort | ({"timeout": request.timeout} if request.timeout else Effort())
        builder, effort = CellBuilder(plan.engine, progress), effort.after(stored)
        with Recorder.reopen(folder) as recorder, ExitStack() as cleanup:
            given, former = request.applied_to(matrix), None
            if plan.against:
                revision = Revision.find(matrix.path.parent, plan.against["commit"])
                former = cleanup.enter_context(former_at(revision, given, builder.cache))
                former = replace(former, renamed=plan.against.get("renamed_cases", {}))
            restored = resume.restore(recorder, matrix, builder, given.data, former)
            yield Task(recorder, builder, effort, *restored, former)
    else:
        if request.resume:
            progress.say("There are no results to resume, so a new run begins.")
        with ExitStack() as cleanup:
            task = _plan_run(matrix, request, effort, progress, cleanup)
            with task.recorder:
                yield task


def _plan_run(
    written: Matrix,
    request: RunOptions,
    effort: RoundOptions,
    progress: Progress,
    cleanup: ExitStack,
) -> Task:
    """Store the plan before anything is built, so that the run can be resumed from then on."""
    matrix = request.applied_to(written)
    # Refuse a bad folder, glob or data set before anything is locked.
    check_free(request.folder)
    select_cells(matrix, request.cells)
    revision = (
        None if request.against is None else Revision.find(matrix.path.parent, request.against)
    )
    cases, builder = request.select_cases(matrix), CellBuilder(request.engine, progress)
    for data in {case.data for case in cases if case.data}:
        builder.sample(data)
    former = cleanup.enter_context(former_at(revision, matrix, builder.cache)) if revision else None
    if former:
        matrix = former.installable(matrix, builder.cache)
    locked = _lock(matrix, request, builder)
    matrix = locked.matrix
    # An upgrade moves every cell that shares a part of the lock, so all of those are measured.
    wanted = select_cells(matrix, request.cells)
    cells = [cell for cell in matrix.cells if cell in wanted or locked.former_recipe(cell)]
    own, shard = cells, None
    if request.shard:
        index, count = request.shard
        shard = Shard(index, count, [cell.id for cell in cells])
        shared = sharding.anchors(cells, matrix.baseline)
        share = sharding.shares(cells, matrix.baseline, count)[index - 1]
        own = share + (shared if index == 1 else [])
        cells = [cell for cell in cells if cell in share or cell in shared]
    recipes = {cell: locked.recipe(cell) for cell in cells}
    formers = {replace(c, former=True): r for c in own if (r := locked.former_recipe(c))}
    former_lock, against = locked.former, None
    left_out = omissions.left_out(written, locked, request.cells)
    if former:
        former_lock = former.lock(locked, builder.cache, progress)
        cases, formers = former.cases(cases), former.recipes(own, former_lock)
        against = former.record(matrix, cases, former_lock)
        # Refuse requirements that cannot be judged before the run is stored.
        former.file_changes(cells, builder.cache)
        left_out = {
            c: why for c, why in left_out.items() if not former.why_impossible(c, former_lock)
        }
    planned = [planned_cell(*item) for item in recipes.items()]
    for cell, row in zip(recipes, planned, strict=True):
        row.notes.extend(locked.held_back.get(cell, ()))
    plan = replace(
        make_plan(matrix, planned, cases, builder),
        effort=effort.stored,
        gate=request.gate,
        accept=list(matrix.accept),
        upgrade=request.has_formers,
        against=against,
        replaces=lock_digest(matrix.lock_path) if request.is_upgrade else "",
        formers=[planned_cell(*item) for item in formers.items()],
        shard=shard,
        left_out=left_out,
        matrix=edits.matrix_hashes(written, len(host.cpus())),
        inputs=inputs_of(cases),
        warnings=[*matrix.warnings, *omissions.accept_warnings(locked)],
        pre=request.pre,
    )
    locks = {store.LOCK: locked.lock.text()}
    if former_lock:
        locks[store.FORMER_LOCK] = former_lock.text()
    folder = request.folder or store.new_folder(matrix.results_path, plan.created)
    if against and not request.folder:
        write_atomically(folder / ".gitignore", b"*\n")  # So that `git status` stays as it was.
    recorder = Recorder.begin(folder, plan, locks)
    return Task(recorder, builder, effort, locked, recipes | formers, cases, former)


def _lock(matrix: Matrix, request: RunOptions, builder: CellBuilder) -> Locked:
    """Lock the matrix. An upgrade is saved only after the gate, and --against saves nothing."""
    cache, progress = builder.cache, builder.progress
    if request.to:
        return upgrade_to(matrix, request.to, cache, progress)
    if request.upgrade:
        return upgrade_matrix(matrix, cache, progress, request.pre, request.cells)
    locked = lock_matrix(matrix, cache, progress, request.pre)
    if request.against is None:
        locked.save()
    return locked
