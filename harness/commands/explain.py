"""Find the axis behind a difference between two cells, by building the cells between them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.commands.bisect.text import explain_findings
from harness.commands.searches import options
from harness.commands.searches.options import Options
from harness.commands.searches.results import ExplainResult
from harness.commands.searches.why import Compared, Explainer
from harness.errors import Error, InputError
from harness.experiment.builder import CellBuilder
from harness.matrix.axes import axes_of
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.matrix.selection import one_cell
from harness.packages.solve.resolver import Resolver
from harness.results.kinds import SearchOutcome as Outcome
from harness.results.kinds import Status
from harness.search.algorithms import NEAR, Axes, blame
from harness.search.axes import CellsBetween
from harness.search.base import Search
from harness.search.judges import JUDGES, Judge, time_differs
from harness.search.results import Change, SearchKind
from harness.search.trials import Setup, SetupPair, TrialRunner, open_trials, starting_lock
from harness.suites import Case


@dataclass(frozen=True)
class ExplainTask:
    given: Options
    matrix: Matrix
    cells: Sequence[Cell]
    cases: Sequence[Case]
    # None means the first of error, output and time that differs.
    on: SearchKind | None = None

    @classmethod
    def of(cls, given: Options, globs: Sequence[str], on: SearchKind | None) -> "ExplainTask":
        matrix = load(given.file)
        return cls(given, matrix, [one_cell(matrix, g) for g in globs], given.cases(matrix), on)


def explain(request: ExplainTask, builder: CellBuilder) -> ExplainResult:
    first, second = request.cells
    for cell in request.cells:
        options.require_built(cell)
    if first == second:
        raise InputError(f"Both cells are {first.id}.", "Name two different cells.")
    if request.on == SearchKind.TIME:
        request = replace(request, cases=options.only_timed(request.cases))
    key = {
        "explain": [(cell.id, cell.variables) for cell in request.cells],
        "files": [cell.pins.digest for cell in request.cells if cell.pins],
        "requirements": request.matrix.requirements,
        "cases": list(map(options.identity, request.cases)),
    }
    limits, lock = request.given.limits(request.matrix), starting_lock(request.matrix)
    with open_trials(builder, Resolver(builder.cache), key, limits, lock) as trials:
        return search_axes(request, trials)


def search_axes(request: ExplainTask, trials: TrialRunner) -> ExplainResult:
    first, second = (Setup(cell.id, cell, request.matrix.requirements) for cell in request.cells)
    for setup in (first, second):
        if reason := trials.why_unbuildable(setup):
            error = Error if setup.name in trials.built else InputError
            raise error(f"{setup.name} cannot be built: {reason}", "Choose another cell.")
    search = _AxisSearch(
        JUDGES[request.on or SearchKind.ERROR](trials, request.cases[0]), (first, second)
    )
    outcome = search.find_difference(request.cases, request.on) or search.find_axes()
    judge, found = search.judge, outcome in (Outcome.FOUND, Outcome.RANGE)
    words = [
        "imgmatrix",
        "explain",
        first.name,
        second.name,
        *request.given.arguments(request.matrix),
    ]
    words += ["--on", judge.kind] if found or request.on else []
    if not request.given.script and (found or len(request.cases) == 1):
        words += ["--case", judge.case.id]
    command = shlex.join([*words, *["--why"] * request.given.why, *trials.limits.arguments()])
    result: ExplainResult = {
        **search.result(outcome, search.changes, command),
        "axes": search.blamed,
        "cleared": search.cleared,
        "cells": [first.name, second.name],
        "tried": [
            {"id": setup.name, "axes": setup.cell.axes, **judge.tried(setup)}
            for setup in search.tried.values()
        ],
    }
    if request.given.why:
        steps = [Compared(c, c, pair) for c, pair in zip(search.changes, search.steps, strict=True)]
        explainer = Explainer(judge, result)
        explainer.explain(steps)
        explainer.write_page(request.given.file.parent, explain_findings(result))
    return result


class _AxisSearch(Search):
    def __init__(self, judge: Judge, ends: SetupPair) -> None:
        super().__init__(judge)
        self._trials = judge.trials
        self._ends = self.add(ends[0]), self.add(ends[1])
        self.blamed: list[str] = []
        self.cleared: list[str] = []
        self.changes: list[Change] = []
        self.steps: list[SetupPair] = []

    def find_difference(self, cases: Sequence[Case], on: SearchKind | None) -> Outcome | None:
        """Choose a case that differs, and its judge. Return an outcome only if there is none."""
        self._trials.run(self._ends, cases)
        compared: list[Judge] = []
        undecided: Judge | None = None
        for kind in [on] if on else [SearchKind.ERROR, SearchKind.OUTPUT, SearchKind.TIME]:
            usable = filter(options.can_be_timed, cases) if kind == SearchKind.TIME else cases
            judges = [JUDGES[kind](self._trials, case) for case in usable]
            judges = [judge for judge in judges if not any(map(judge.why_untestable, self._ends))]
            judges = [judge for judge in judges if not judge.has_nothing(*self._ends)]
            compared += judges[:1]
            if kind == SearchKind.TIME and len(judges) > 1:
                judges, settled = self._most_changed(judges)
                undecided = undecided or (None if settled else compared[-1])
            for judge in judges:
                self.judge, differ = judge, judge.differ(*self._ends)
                self.notes += judge.notes(*self._ends)
                if differ:
                    return None
                undecided = undecided or (judge if differ is None else None)
        if not compared:
            return self.inconclusive("No case gave something to compare in both cells.")
        if undecided:
            self.judge = undecided
            return self.inconclusive(undecided.why_undecided(*self._ends))
        self.judge = compared[0]
        if self.judge.kind != SearchKind.TIME and (
            reason := self.judge.why_unconfirmed(*self._ends)
        ):
            return self.inconclusive(reason)
        self.notes.append(f"Compared by {', '.join(judge.kind for judge in compared)}.")
        return Outcome.NO_CHANGE

    def _most_changed(self, judges: list[Judge]) -> tuple[list[Judge], bool]:
        """Return the judge whose time differs most, if any does, and whether all are the same."""
        timed = self._trials.time(self._ends, [judge.case for judge in judges])
        sizes = {
            case: abs(timing.estimate.log_ratio)
            for case, timing in timed.items()
            if timing.estimate and time_differs(timing.verdict.word)
        }
        largest = max(sizes, key=sizes.__getitem__, default=None)
        same = [timing for timing in timed.values() if time_differs(timing.verdict.word) is False]
        return [judge for judge in judges if judge.case.id == largest], len(same) == len(judges)

    def find_axes(self) -> Outcome:
        judge, (first, second) = self.judge, self._ends
        # The search looks for the cause of an error, so it starts from the cell that passes.
        if judge.fails(first) and judge.trial(second).status == Status.OK:
            first, second = self._ends = second, first
        between = CellsBetween(first.cell, second.cell)
        found = blame(between.axes, lambda moved: self._position(between.cell(moved)))
        steps = [(self._add(between.cell(a)), self._add(between.cell(b))) for a, b in found.steps]
        if reason := next(filter(None, map(self.why_no_change, steps)), None):
            return self.inconclusive(reason)
        self.steps, self.changes = steps, [judge.change(*step) for step in steps]
        self.blamed = [
            axis for axis in axes_of(first.cell.axes, second.cell.axes) if axis in found.axes
        ]
        self.cleared = between.others(found.axes)
        if not found.exact:
            self.notes.append("The cells that would tell these axes apart cannot be tested.")
            return Outcome.RANGE
        if len(found.axes) > 1:
            alone = "Each of these axes makes the difference alone."
            self.notes.append(alone if found.separately else "It takes all these axes together.")
        self._run_controls(found.axes, *steps[0])
        return Outcome.FOUND

    def _run_controls(self, axes: Axes, before: Setup, after: Setup) -> None:
        """Separate two causes on one axis: a fork and its release, or a library and its headers."""
        for control in CellsBetween(before.cell, after.cell).controls(axes):
            place = self._position(control.cell)
            if place is not None and not NEAR < place < 1 - NEAR:
                self.notes.append(control.like_second if place > NEAR else control.like_first)

    def _add(self, cell: Cell) -> Setup:
        return self.add(Setup(cell.id, cell, self._ends[0].requirements))

    def _position(self, cell: Cell) -> float | None:
        first, second = self._ends
        if cell in (first.cell, second.cell):
            return float(cell == second.cell)
        return self.judge.position(first, self._add(cell), second)
