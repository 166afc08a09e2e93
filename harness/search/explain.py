"""Find the axis behind a difference between two cells, by building the cells between them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.analysis.verdicts import FASTER, SAME, SLOWER
from harness.errors import Error, InputError
from harness.matrix.axes import AXES
from harness.matrix.cases import Case
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.locking.resolve import Resolver
from harness.results.run import FAILED, OK
from harness.runner.builder import CellBuilder
from harness.search import evidence, options
from harness.search.algorithms import NEAR, Axes, blame
from harness.search.between import Between
from harness.search.evidence import FOUND, INCONCLUSIVE, NO_CHANGE, RANGE
from harness.search.judges import JUDGES, Judge
from harness.search.options import ERROR, OUTPUT, TIME, Limits
from harness.search.trials import Setup, TrialRunner, open_trials, starting_lock


@dataclass(frozen=True)
class Request:
    matrix: Matrix
    cells: tuple[Cell, Cell]
    cases: Sequence[Case]
    # With None, whatever differs: the error, or else the output, or else the time.
    on: str | None = None
    limits: Limits = field(default_factory=Limits)
    # The options that chose the matrix, the script and the engine, for the command in the answer.
    arguments: Sequence[str] = ()


def explain(request: Request, builder: CellBuilder) -> dict[str, Any]:
    first, second = (Setup(cell.id, cell, request.matrix.requirements) for cell in request.cells)
    for cell in request.cells:
        options.require_built(cell)
    if first == second:
        raise InputError(f"Both cells are {first.name}.", "Name two different cells.")
    if request.on == TIME:
        request = replace(request, cases=options.only_timed(request.cases))
    about = {
        "explain": [(cell.id, cell.variables) for cell in request.cells],
        "requirements": first.requirements,
        "cases": list(map(options.fingerprint, request.cases)),
    }
    resolver, lock = Resolver(builder.cache), starting_lock(request.matrix)
    with open_trials(builder, resolver, about, request.limits, lock) as trials:
        for setup in (first, second):
            if reason := trials.obstacle(setup):
                kind = Error if setup.name in trials.built else InputError
                raise kind(f"{setup.name} cannot be built: {reason}", "Choose another cell.")
        inquiry = _Inquiry(trials, first, second)
        outcome = inquiry.find_difference(request.cases, request.on) or inquiry.find_axes()
        judge, on = inquiry.judge, inquiry.on
        words = ["imgmatrix", "explain", first.name, second.name, *request.arguments]
        words += ["--on", on] if outcome in (FOUND, RANGE) or request.on else []
        if "--script" not in words and (outcome in (FOUND, RANGE) or len(request.cases) == 1):
            words += ["--case", judge.case.id]
        return {
            "format": evidence.FORMAT,
            "outcome": outcome,
            "axes": inquiry.blamed,
            "cleared": inquiry.cleared,
            "cells": [first.name, second.name],
            "on": on,
            "case": judge.case.id,
            "engine": builder.engine.name,
            "environments": trials.environments,
            "resumed": trials.resumed,
            "changes": inquiry.changes,
            "tried": [
                {"id": setup.name, "axes": setup.cell.axes, **evidence.trial(judge, setup)}
                for setup in inquiry.tried.values()
            ],
            "notes": inquiry.notes,
            "command": shlex.join([*words, *request.limits.arguments]),
        }


class _Inquiry:
    judge: Judge
    on: str

    def __init__(self, trials: TrialRunner, first: Setup, second: Setup) -> None:
        self._trials = trials
        self._ends = (first, second)
        self.tried = {first.name: first, second.name: second}
        self.blamed: list[str] = []
        self.cleared: list[str] = []
        self.changes: list[dict[str, Any]] = []
        self.notes: list[str] = []

    def find_difference(self, cases: Sequence[Case], on: str | None) -> str | None:
        """Choose the case and what differs in it. If nothing does, give the outcome."""
        self._trials.look(self._ends, cases)
        compared: list[tuple[str, Judge]] = []
        settled = True
        for kind in [on] if on else [ERROR, OUTPUT, TIME]:
            judges = [JUDGES[kind](self._trials, case) for case in cases]
            judges = [judge for judge in judges if not any(map(judge.obstacle, self._ends))]
            if kind == TIME:
                judges = [judge for judge in judges if options.can_be_timed(judge.case)]
            compared += [(kind, judge) for judge in judges[:1]]
            if kind == TIME and len(judges) > 1:
                judges, settled = self._most_changed(judges)
            for judge in judges:
                differ = judge.differ(*self._ends)
                self.on, self.judge = kind, judge
                if kind == TIME:
                    self.notes.append(evidence.ratio_sentence(judge, *self._ends))
                if differ:
                    return None
                settled &= differ is not None
        if not compared:
            self.on = on or ERROR
            self.judge = JUDGES[self.on](self._trials, cases[0])
            self.notes.append("No case gave something to compare in both cells.")
            return INCONCLUSIVE
        if not settled:
            self.notes.append("The times are neither the same nor different: raise --budget.")
            return INCONCLUSIVE
        self.on, self.judge = compared[0]
        if self.on != TIME and (doubt := self.judge.doubt(*self._ends)):
            self.notes.append(doubt)
            return INCONCLUSIVE
        self.notes.append(f"Compared by {', '.join(kind for kind, _ in compared)}.")
        return NO_CHANGE

    def _most_changed(self, judges: list[Judge]) -> tuple[list[Judge], bool]:
        """The case whose time differs most, if any does, and whether all have a verdict."""
        timed = self._trials.race(self._ends, [judge.case for judge in judges])
        sizes = {
            case: abs(timing.estimate.log_ratio)
            for case, timing in timed.items()
            if timing.estimate and timing.verdict.word in (SLOWER, FASTER)
        }
        largest = max(sizes, key=sizes.__getitem__, default=None)
        settled = all(timing.verdict.word == SAME for timing in timed.values())
        return [judge for judge in judges if judge.case.id == largest], settled

    def find_axes(self) -> str:
        judge, (first, second) = self.judge, self._ends
        # The search looks for what brings a fault about, so it starts where there is none.
        if judge.seen(first).status == FAILED and judge.seen(second).status == OK:
            first, second = self._ends = second, first
        between = Between(first.cell, second.cell)
        found = blame(between.axes, lambda moved: self._position(between.cell(moved)))
        steps = [
            (self._setup(between.cell(a)), self._setup(between.cell(b))) for a, b in found.steps
        ]
        for step in steps:
            if self.on != TIME and not judge.differ(*step):
                self.notes.append("The cells differ, but no single axis makes a step that counts.")
                return INCONCLUSIVE
            if doubt := judge.doubt(*step):
                self.notes.append(doubt)
                return INCONCLUSIVE
        self.changes = [evidence.comparison(judge, *step) for step in steps]
        self.blamed = [axis for axis in AXES if axis in found.axes]
        self.cleared = between.others(found.axes)
        if not found.exact:
            self.notes.append("The cells that would tell these axes apart cannot be tested.")
            return RANGE
        if len(found.axes) > 1:
            alone = "Each of these axes makes the difference alone."
            self.notes.append(alone if found.separately else "It takes all these axes together.")
        self._run_controls(found.axes, *steps[0])
        return FOUND

    def _run_controls(self, axes: Axes, before: Setup, after: Setup) -> None:
        """One axis can hold two suspects: a fork and its release, a library and its headers."""
        for control in Between(before.cell, after.cell).controls(axes):
            place = self._position(control.cell)
            if place is not None and not NEAR < place < 1 - NEAR:
                self.notes.append(control.like_second if place > NEAR else control.like_first)

    def _setup(self, cell: Cell) -> Setup:
        return self.tried.setdefault(cell.id, Setup(cell.id, cell, self._ends[0].requirements))

    def _position(self, cell: Cell) -> float | None:
        first, second = self._ends
        if cell in (first.cell, second.cell):
            return float(cell == second.cell)
        return self.judge.position(first, self._setup(cell), second)
