"""Continue a stored run where it stopped, with the locks that it began with."""

from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure import machine
from harness.packages.locking import completing
from harness.packages.locking.lock import read_lock
from harness.packages.locking.recipe import AnyRecipe
from harness.results import store
from harness.results.plan import Plan
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.runner.builder import CellBuilder
from harness.runner.locks import Locked
from harness.runner.request import Request, cases_of
from harness.suites import Case, Data, same_work

_START_AGAIN = "start a new run without --resume."


def find_run(matrix: Matrix, request: Request) -> Path | None:
    """Return the run in the request's folder, or else the latest run of its shard, or None."""
    if request.folder:
        return request.folder if store.holds_run(request.folder) else None
    for candidate in reversed(store.runs_in(matrix.results_path)):
        part = store.read_plan(candidate).shard
        if request.shard in (None, part and (part.index, part.count)):
            return candidate
    return None


def check_options(request: Request, plan: Plan, matrix: Matrix, folder: Path) -> None:
    """Raise if an option differs from the stored run's. It may be repeated, or left out."""
    part, unplanned = plan.shard, set()
    if request.cells:
        possible = set(read_lock(folder / store.LOCK).narrow(matrix).cells)
        unplanned = {cell.id for cell in select_cells(matrix, request.cells) if cell in possible}
        unplanned -= set(part.cells if part else (cell.id for cell in plan.cells))
    cases = {case.id for case in request.select_cases(matrix)} if request.cases else set()
    differing = {
        "--engine": request.engine not in (None, plan.engine),
        "--threshold": request.threshold not in (None, plan.threshold),
        "--data": request.data and list(request.data) != (plan.data and plan.data["paths"]),
        "--upgrade": request.is_upgrade and not plan.upgrade,
        "--fail-on": set(request.gate) - set(plan.gate),
        "--shard": request.shard not in (None, part and (part.index, part.count)),
        "--cell": unplanned,
        "--case": cases - {case.id for case in plan.cases},
    }
    if names := [name for name, differs in differing.items() if differs]:
        raise InputError(
            f"The run in {folder} was not begun with this {' and '.join(names)}.",
            f"Resume it with its own options or with none, or {_START_AGAIN}",
        )


def restore(
    recorder: Recorder, matrix: Matrix, builder: CellBuilder
) -> tuple[Locked, dict[Cell, AnyRecipe], list[Case]]:
    """Return what the run began with, and mark failed and edited cases to be measured again."""
    run = recorder.run
    former = read_lock(run.folder / store.FORMER_LOCK) if run.plan.upgrade else None
    matrix = replace(matrix, data=_data(run, builder))
    locked = Locked(matrix, read_lock(run.folder / store.LOCK), former)
    recipes, cases = _recipes(run, locked), _cases(run, matrix)
    fingerprints = {case.id: builder.fingerprint(case) for case in cases}
    unedited = all(same_work(now, run.fingerprints[case]) for case, now in fingerprints.items())
    if run.finished and unedited and not run.has_failures:
        builder.progress.say(f"The run in {run.folder} is complete: nothing is left to measure.")
    else:
        builder.progress.say(f"Resuming the run in {run.folder}.")
        recorder.record({"event": "machine", "machine": machine.describe()})
        recorder.record({"event": "resume", "fingerprints": fingerprints})
    return locked, recipes, cases


def _data(run: Run, builder: CellBuilder) -> Data | None:
    """Return the data that the run began with, whether from the matrix or from --data."""
    stored = run.plan.data
    if stored is None:
        return None
    data = Data(tuple(stored["paths"]), Path(stored["base"]), stored["asked"], stored["seed"])
    if builder.sample(data).record["digest"] != stored["digest"]:
        raise InputError(
            f"The run in {run.folder} cannot be resumed: its data has changed.",
            f"Restore the data, or {_START_AGAIN}",
        )
    return data


def _recipes(run: Run, locked: Locked) -> dict[Cell, AnyRecipe]:
    matrix, recipes = locked.matrix, {}
    by_id = {cell.id: cell for cell in matrix.cells}
    for planned in run.plan.cells:
        cell = by_id.get(planned.id)
        if cell is None or cell.environment != planned.variables:
            raise _matrix_changed(run, matrix, f"the cell {planned.id}")
        parts = completing.needed_parts([cell], matrix.requirements)
        if not all(part in locked.lock.parts for part in parts):
            raise _matrix_changed(run, matrix, "the same packages and suites")
        recipes[cell] = locked.recipe(cell)
        if cell.id in run.plan.moved and (former := locked.former_recipe(cell)):
            recipes[replace(cell, former=True)] = former
    return recipes


def _cases(run: Run, matrix: Matrix) -> list[Case]:
    by_id = {case.id: case for case in cases_of(matrix)}
    try:
        return [by_id[case.id] for case in run.plan.cases]
    except KeyError as missing:
        raise _matrix_changed(run, matrix, f"the case {missing.args[0]}") from None


def _matrix_changed(run: Run, matrix: Matrix, what: str) -> InputError:
    return InputError(
        f"The run in {run.folder} cannot be resumed: {matrix.path} no longer has {what}.",
        f"Give -f the matrix that it began with, or {_START_AGAIN}",
    )
