"""Continue a stored run where it stopped, with the locks that it began with."""

from dataclasses import replace
from operator import eq
from pathlib import Path

from harness import words
from harness.data.patterns import shown
from harness.data.sample import data_of
from harness.data.whole import locate
from harness.engines import host
from harness.errors import InputError
from harness.experiment import edits
from harness.experiment.against.former import Former
from harness.experiment.against.revision import Revision
from harness.experiment.builder import CellBuilder
from harness.experiment.inputs import inputs_of
from harness.experiment.locks import Locked
from harness.experiment.options import RunOptions, cases_of
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cells
from harness.measure import machine
from harness.packages.lock.cell_files import AnyRecipe
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import needed_parts
from harness.redaction import redact_variables
from harness.results import store
from harness.results.events import ResumeEvent
from harness.results.plan import Plan
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.stored_formats import same_work
from harness.suites import Case, Data

_START_AGAIN = "start a new run without --resume."


def find_run(matrix: Matrix, request: RunOptions) -> Path | None:
    """Return the run in the request's folder, or else the latest run of its shard, or None."""
    if request.folder:
        return request.folder if store.holds_run(request.folder) else None
    for candidate in reversed(store.runs_in(matrix.results_path)):
        part = store.read_plan(candidate).shard
        if request.shard in (None, part and (part.index, part.count)):
            return candidate
    return None


def check_options(request: RunOptions, plan: Plan, matrix: Matrix, folder: Path) -> None:
    """Raise if an option differs from the stored run's. It may be repeated, or left out."""
    part, unplanned = plan.shard, set()
    if request.cells:
        possible = set(read_lock(folder / store.LOCK).narrow(matrix).cells)
        unplanned = {cell.id for cell in select_cells(matrix, request.cells) if cell in possible}
        unplanned -= set(part.cells if part else (cell.id for cell in plan.cells))
    asked = request.select_cases(matrix, _cores(plan)) if request.cases or request.full else []
    paths, data = list(map(shown, request.data)), plan.data or plan.loader_data
    differing = {
        "--engine": request.engine not in (None, plan.engine),
        "--threshold": request.threshold not in (None, plan.threshold),
        "--data": request.data and paths != (data and [*map(shown, data["paths"])]),
        "--upgrade": request.is_upgrade and not _moves_lock(plan),
        "--against": request.against is not None
        and Revision.find(matrix.path.parent, request.against).commit
        != (plan.against and plan.against["commit"]),
        "--fail-on": set(request.gate) - set(plan.gate),
        "--shard": request.shard not in (None, part and (part.index, part.count)),
        "--cell": unplanned,
        "--case" if request.cases else "--full": {c.id for c in asked} - {c.id for c in plan.cases},
        "--pre": request.pre and not plan.pre,
        "--to": request.to and read_lock(request.to) != read_lock(folder / store.LOCK),
    }
    if names := [name for name, differs in differing.items() if differs]:
        raise InputError(
            f"The run in {folder} was not begun with this {' and '.join(names)}.",
            f"Resume it with its own options or with none, or {_START_AGAIN}",
        )


def is_failed_start(request: RunOptions, matrix: Matrix, folder: Path) -> bool:
    """Tell whether the run has no results, and the same command now has an edited matrix."""
    plan = store.read_plan(folder)
    shard = plan.shard and (plan.shard.index, plan.shard.count)
    repeated = (request.gate, request.has_formers, request.shard) == (
        plan.gate,
        plan.upgrade,
        shard,
    )
    if store.has_events(folder) or not repeated:
        return False
    return bool(edits.edited_parts(plan, matrix, _cores(plan)))


def restore(
    recorder: Recorder,
    matrix: Matrix,
    builder: CellBuilder,
    given: Data | None = None,
    at_ref: Former | None = None,
) -> tuple[Locked, dict[Cell, AnyRecipe], list[Case]]:
    """Return what the run began with, and mark failed and edited cases to be measured again."""
    run, say = recorder.run, builder.progress.say
    former = read_lock(run.folder / store.FORMER_LOCK) if run.plan.upgrade else None
    with_data = replace(matrix, data=_data(run, builder, given), threshold=run.plan.threshold)
    if at_ref:
        with_data = at_ref.installable(with_data, builder.cache)
    locked = Locked(with_data, read_lock(run.folder / store.LOCK), None if at_ref else former)
    recipes, cases = _recipes(run, locked), _cases(run, with_data)
    if at_ref and former:
        recipes |= at_ref.recipes([cell for cell in recipes if cell.id in run.plan.moved], former)
        cases = at_ref.cases(cases, _cores(run.plan))
    _check_unedited(run, matrix, builder)
    event = _resume_event(run, {case.id: builder.fingerprint(case) for case in cases})
    event["inputs"] = inputs_of(cases)
    stale = run.with_other_inputs(event["inputs"])
    is_unchanged = event["fingerprints"] == run.fingerprints and not stale
    if run.finished and is_unchanged and not run.has_failures:
        return locked, recipes, cases
    say(f"Resuming the run in {run.folder}.")
    if (cores := len(host.cpus())) != _cores(run.plan):
        began = words.count(_cores(run.plan), "core")
        say(f"It began on {began}, and goes on with the same cases on {cores}.")
    if event["edited"]:
        say(f"Edited since, and measured from the start: {words.some(event['edited'])}.")
    if stale:
        say(f"Measured from the start, as their data files may have changed: {words.some(stale)}.")
    recorder.raise_format()
    if (here := machine.describe()) not in run.machines:
        recorder.record({"event": "machine", "machine": here})
    # Without events, the folder stays free for a new run if this start fails too.
    if store.has_events(run.folder) or event["edited"] or stale:
        recorder.record(event)
    return locked, recipes, cases


def _resume_event(run: Run, now: dict[str, str]) -> ResumeEvent:
    """Say what to measure again. An older run keeps its times, but not its outputs."""
    is_older = run.plan.has_older_format
    same = same_work if is_older else eq
    edited = [case for case in now if not same(now[case], run.fingerprints[case])]
    return {"event": "resume", "fingerprints": now, "edited": edited, "inspect": is_older}


def _check_unedited(run: Run, matrix: Matrix, builder: CellBuilder) -> None:
    """Raise if the run's verdict would be taken for that of another matrix or lock."""
    edited = edits.edited_parts(run.plan, matrix, _cores(run.plan))
    # An unfinished run goes on with its own lock. An upgrade has moved the lock only if it passed.
    locks = [store.LOCK, *[store.FORMER_LOCK] * _moves_lock(run.plan)]
    if run.finished and all(edits.has_other_lock(run, n, matrix, builder.cache) for n in locks):
        edited.append("locked packages")
    if edited:
        raise InputError(
            f"The run in {run.folder} cannot be resumed: {matrix.path} has changed in its "
            f"{' and '.join(edited)}.",
            f"Undo that change, or {_START_AGAIN}",
        )


def _moves_lock(plan: Plan) -> bool:
    return plan.upgrade and not plan.against


def _cores(plan: Plan) -> int:
    """Return the number of cores that the run's cases were made for."""
    return plan.machine.get("cores") or len(host.cpus())


def _data(run: Run, builder: CellBuilder, given: Data | None) -> Data | None:
    """Return the data that the run began with, whether from the matrix or from --data."""
    stored = run.plan.data
    if stored is None:
        if not (whole := run.plan.loader_data):
            return None
        data = Data(tuple(whole["paths"]), Path(whole["base"]))
        locate(data)  # It refuses a command, which must never come from a stored run.
        return data
    data = data_of(stored, given)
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
        if cell is None or redact_variables(cell.environment) != planned.variables:
            raise _matrix_changed(run, matrix, f"the cell {planned.id}")
        parts = needed_parts([cell], matrix.requirements)
        if not all(part in locked.lock.parts for part in parts):
            raise _matrix_changed(run, matrix, "the same packages and suites")
        recipes[cell] = locked.recipe(cell)
        if cell.id in run.plan.moved and (former := locked.former_recipe(cell)):
            recipes[replace(cell, former=True)] = former
    return recipes


def _cases(run: Run, matrix: Matrix) -> list[Case]:
    by_id = {case.id: case for case in cases_of(matrix, _cores(run.plan))}
    try:
        return [by_id[case.id] for case in run.plan.cases]
    except KeyError as missing:
        raise _matrix_changed(run, matrix, f"the case {missing.args[0]}") from None


def _matrix_changed(run: Run, matrix: Matrix, what: str) -> InputError:
    return InputError(
        f"The run in {run.folder} cannot be resumed: {matrix.path} no longer has {what}.",
        f"Give -f the matrix that it began with, or {_START_AGAIN}",
    )
