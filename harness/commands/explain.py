"""`explain`: find the axis behind a difference between two cells."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.commands.searches import options
from harness.commands.searches.notes import sentences
from harness.commands.searches.options import Options
from harness.commands.searches.results import ExplainResult, search_result
from harness.commands.searches.text import explain_findings
from harness.commands.searches.why import Compared, Explainer
from harness.errors import Error, InputError
from harness.experiment.builder import CellBuilder
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.matrix.selection import one_cell
from harness.packages.solve.resolver import Resolver
from harness.results.kinds import SearchOutcome as Outcome
from harness.search.axes import AxisSearch
from harness.search.judges import JUDGES, Judge
from harness.search.locks import Anchor, starting_lock
from harness.search.results import SearchKind
from harness.search.trials import Setup, TrialRunner, open_trials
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
    ends = [Setup(cell.id, cell, request.matrix.requirements) for cell in request.cells]
    with open_trials(
        builder, Resolver(builder.cache), key, limits, lock, Anchor(ends=ends)
    ) as trials:
        return search_axes(request, trials)


def search_axes(request: ExplainTask, trials: TrialRunner) -> ExplainResult:
    first, second = (Setup(cell.id, cell, request.matrix.requirements) for cell in request.cells)
    for setup in (first, second):
        if reason := trials.why_unbuildable(setup):
            error = Error if setup.name in trials.built else InputError
            raise error(f"{setup.name} cannot be built: {reason}", "Choose another cell.")
    search = AxisSearch(
        JUDGES[request.on or SearchKind.ERROR](trials, request.cases[0]), (first, second)
    )
    outcome = search.find_difference(request.cases, request.on) or search.find_axes()
    judge = search.judge
    found = outcome in (Outcome.FOUND, Outcome.RANGE)
    command = _command(request, judge, found)
    result: ExplainResult = {
        **search_result(search, outcome, search.changes, sentences(search.notes), command),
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


def _command(request: ExplainTask, judge: Judge, found: bool) -> str:
    """Return the command that repeats the search, with only the case that showed a difference."""
    given = request.given
    words = ["imgmatrix", "explain", *(cell.id for cell in request.cells)]
    words += given.arguments(request.matrix)
    if found or request.on:
        words += ["--on", judge.kind]
    if not given.script and (found or len(request.cases) == 1):
        words += ["--case", judge.case.id]
    if given.why:
        words.append("--why")
    return shlex.join([*words, *options.limit_arguments(judge.trials.limits)])
