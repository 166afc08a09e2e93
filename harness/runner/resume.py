"""Take up a stored run where it stopped, with the locks that it began with."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.engines import host
from harness.errors import InputError
from harness.matrix.cases import Case, all_cases
from harness.matrix.cells import Cell
from harness.matrix.data import Data
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure import machine
from harness.packages.locking import completing
from harness.packages.locking.lock import read_lock
from harness.packages.locking.recipe import AnyRecipe
from harness.results import store
from harness.results.recorder import Recorder
from harness.results.run import Plan, Run
from harness.runner.builder import CellBuilder
from harness.runner.locks import Locked
from harness.runner.rounds import RoundOptions
from harness.runner.run import Request, Task, check_cases


def resumable(matrix: Matrix, folder: Path | None, shard: tuple[int, int] | None) -> Path | None:
    """The run in this folder, or else the latest of this shard. None if there is none yet."""
    if folder:
        return folder if store.holds_run(folder) else None
    for candidate in reversed(store.runs_in(matrix.results_path)):
        part = store.read_plan(candidate).shard
        if shard is None or (part and (part.index, part.count) == shard):
            return candidate
    return None


@dataclass(frozen=True)
class Restated:
    """The options beside --resume. They may repeat the run's own, and cannot change them."""

    request: Request
    engine: str | None
    threshold: float | None
    data: Sequence[str]

    def check(self, plan: Plan, matrix: Matrix, folder: Path) -> None:
        request, part = self.request, plan.shard
        cells = {cell.id for cell in select_cells(matrix, request.cells)} if request.cells else ()
        cases = {case.id for case in check_cases(matrix, request)} if request.cases else ()
        planned = part.cells if part else [cell.id for cell in plan.cells]
        differing = {
            "--engine": self.engine not in (None, plan.engine),
            "--threshold": self.threshold not in (None, plan.threshold),
            "--data": self.data and list(self.data) != (plan.data or {}).get("paths"),
            "--upgrade": request.upgrade and not plan.upgrade,
            "--fail-on": set(request.gate) - set(plan.gate),
            "--shard": request.shard not in (None, part and (part.index, part.count)),
            "--cell": set(cells) - set(planned) - {cell.id for cell in _left_out(matrix, folder)},
            "--case": set(cases) - {case.id for case in plan.cases},
        }
        if names := [name for name, differs in differing.items() if differs]:
            raise InputError(
                f"The run in {folder} was not begun with this {' and '.join(names)}.",
                "Resume it with its own options or with none, or start a new run without --resume.",
            )


def _left_out(matrix: Matrix, folder: Path) -> Iterable[Cell]:
    return read_lock(folder / store.LOCK).narrow(matrix).impossible


@contextmanager
def resume_run(
    matrix: Matrix, folder: Path, effort: RoundOptions, builder: CellBuilder
) -> Iterator[Task]:
    with Recorder.reopen(folder) as recorder:
        run = recorder.run
        matrix = replace(matrix, data=_data(run, builder))
        former = read_lock(folder / store.FORMER_LOCK) if run.plan.upgrade else None
        locked = Locked(matrix, read_lock(folder / store.LOCK), former)
        recipes, cases = _recipes(run, locked), _cases(run, matrix)
        fingerprints = {case.id: builder.fingerprint(case) for case in cases}
        if run.finished and not run.has_failures and fingerprints == run.fingerprints:
            builder.progress.say(f"The run in {folder} is complete: nothing is left to measure.")
        else:
            builder.progress.say(f"Resuming the run in {folder}.")
            recorder.record("machine", machine=machine.describe())
            recorder.record("resume", fingerprints=fingerprints)
        yield Task(recorder, locked, recipes, cases, effort.after(run.plan.effort))


def _data(run: Run, builder: CellBuilder) -> Data | None:
    """What the run began with, be it from the matrix or from --data."""
    stored = run.plan.data
    if stored is None:
        return None
    data = Data(tuple(stored["paths"]), Path(stored["base"]), stored["asked"], stored["seed"])
    if builder.sample(data).record["digest"] != stored["digest"]:
        raise InputError(
            f"The run in {run.folder} cannot be resumed: its data has changed.",
            "Start a new run without --resume.",
        )
    return data


def _recipes(run: Run, locked: Locked) -> dict[Cell, AnyRecipe]:
    matrix, recipes = locked.matrix, {}
    by_id = {cell.id: cell for cell in matrix.cells}
    for planned in run.plan.cells:
        cell = by_id.get(planned.id)
        if cell is None or cell.environment != planned.variables:
            raise _changed(run, matrix, f"the cell {planned.id}")
        parts = completing.needed_parts([cell], matrix.requirements)
        if not all(part.key in locked.lock.parts for part in parts):
            raise _changed(run, matrix, "the same packages and suites")
        recipes[cell] = locked.recipe(cell)
        if cell.id in run.plan.moved and (former := locked.former_recipe(cell)):
            recipes[replace(cell, former=True)] = former
    return recipes


def _cases(run: Run, matrix: Matrix) -> list[Case]:
    by_id = {case.id: case for case in all_cases(matrix, len(host.cpus()))}
    for case in run.plan.cases:
        if case.id not in by_id:
            raise _changed(run, matrix, f"the case {case.id}")
    return [by_id[case.id] for case in run.plan.cases]


def _changed(run: Run, matrix: Matrix, what: str) -> InputError:
    return InputError(
        f"The run in {run.folder} cannot be resumed: {matrix.path} no longer has {what}.",
        "Name the matrix that it began with, with -f, or start a new run without --resume.",
    )
