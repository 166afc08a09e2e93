"""The main job: lock, plan, build, prove, measure and store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.engines import host
from harness.matrix import sharding
from harness.matrix.cases import Case, Tier, all_cases
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cases, select_cells
from harness.packages.locking.recipe import AnyRecipe
from harness.results import store
from harness.results.recorder import Recorder
from harness.results.run import Shard
from harness.runner.builder import CellBuilder, planned_cell
from harness.runner.locks import Locked, lock_digest, lock_matrix, upgrade_matrix, upgrade_to
from harness.runner.measuring import Job, make_plan, measure_into
from harness.runner.rounds import RoundOptions


@dataclass(frozen=True)
class Request:
    cells: Sequence[str] = ()
    cases: Sequence[str] = ()
    tier: Tier = Tier.DEFAULT
    effort: RoundOptions = field(default_factory=RoundOptions)
    output: Path | None = None
    gate: Sequence[str] = ()
    upgrade: bool = False
    # The lock to upgrade to, where that is not to be worked out now.
    to: Path | None = None
    pre: bool = False
    # Which part, from 1, and of how many.
    shard: tuple[int, int] | None = None


@dataclass(frozen=True)
class Task:
    """A run that is planned and stored, and what it takes to carry it out."""

    recorder: Recorder
    locked: Locked
    recipes: dict[Cell, AnyRecipe]
    cases: Sequence[Case]
    effort: RoundOptions

    def carry_out(self, builder: CellBuilder) -> None:
        if not self.recorder.run.finished:
            built = builder.build_recipes(self.recipes)
            job = Job(self.locked.matrix, self.locked.lock, built, self.cases, recommends=True)
            measure_into(self.recorder, job, builder, self.effort)


def build_matrix(
    matrix: Matrix, globs: Sequence[str], builder: CellBuilder, keep_baseline: bool = True
) -> Job:
    locked = lock_matrix(matrix, builder.cache, builder.progress)
    locked.save()
    cells = select_cells(locked.matrix, globs, keep_baseline)
    built = builder.build(cells, matrix.requirements, locked.lock)
    return Job(locked.matrix, locked.lock, built, ())


def check(matrix: Matrix, request: Request) -> list[Case]:
    """Find whatever can be wrong with the request before any work, and give its cases."""
    select_cells(matrix, request.cells)
    if request.output:
        store.check_free(request.output)
    return check_cases(matrix, request)


def check_cases(matrix: Matrix, request: Request) -> list[Case]:
    return select_cases(all_cases(matrix, len(host.cpus())), request.cases, request.tier)


@contextmanager
def plan_run(matrix: Matrix, request: Request, builder: CellBuilder) -> Iterator[Task]:
    """The plan is stored before anything is built, so that a run can be resumed from then on."""
    cases = check(matrix, request)
    for data in {case.data for case in cases if case.data}:
        builder.sample(data)
    locked = _lock(matrix, request, builder)
    matrix = locked.matrix
    # A lock moves for all the cells that share a part, so all of those are measured.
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
    plan = replace(
        make_plan(matrix, [planned_cell(*item) for item in recipes.items()], cases, builder),
        effort=request.effort.stored,
        gate=list(request.gate),
        accept=list(matrix.accept),
        upgrade=request.upgrade,
        replaces=lock_digest(matrix.lock_path) if request.upgrade else "",
        formers=[planned_cell(*item) for item in formers.items()],
        shard=shard,
    )
    locks = {store.LOCK: locked.lock.text()}
    if locked.former:
        locks[store.FORMER_LOCK] = locked.former.text()
    folder = request.output or store.new_folder(matrix.results_path, plan.created)
    with Recorder.begin(folder, plan, locks) as recorder:
        yield Task(recorder, locked, recipes | formers, cases, request.effort)


def _lock(matrix: Matrix, request: Request, builder: CellBuilder) -> Locked:
    """An upgrade leaves the lock file alone: that waits for the gate."""
    cache, progress = builder.cache, builder.progress
    if request.to:
        return upgrade_to(matrix, request.to, cache, progress)
    if request.upgrade:
        return upgrade_matrix(matrix, cache, progress, request.pre, request.cells)
    locked = lock_matrix(matrix, cache, progress, request.pre)
    locked.save()
    return locked
