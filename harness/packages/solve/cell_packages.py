"""Solve the packages of a cell that has package axes, a date or the user's requirements."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.utils import canonicalize_name

from harness.environment import floating
from harness.errors import ImpossibleError
from harness.packages.files import File
from harness.packages.lock.parts import Part
from harness.packages.solve import user_files as environments
from harness.packages.solve.resolver import Resolver
from harness.packages.solve.solver import Solver
from harness.packages.solve.user_files import Solution


def solve(resolver: Resolver, part: Part, stack: Sequence[File], held: Sequence[File]) -> Solution:
    """Return the part's files, and what could not be honoured. `held` files are preferred."""
    terms = part.terms
    if inside := [file.name for file in stack if canonicalize_name(file.name) in terms.absent]:
        raise ImpossibleError(f"{inside[0]} cannot be left out: it comes with Python or torch")

    def attempt(solver: Solver) -> Solution:
        own = copy.copy(resolver)
        own.solver, own.preferred = solver, ()
        if terms.pins:
            return environments.solve(own, part, stack, held)
        return Solution(own.resolve(part, stack, held) if part.requirements else [], [])

    solver = replace(resolver.solver, as_of=terms.as_of)
    without = replace(solver, excludes=(*solver.excludes, *terms.absent))
    kept = {file.name for file in held}
    steps = {name: floating.behind(value) for name, value in terms.axes if name not in kept}
    found = _step_back(attempt(without), steps, without, stack, attempt)
    notes = []
    with suppress(ImpossibleError):
        needed = {file.name for file in attempt(solver).files} if terms.absent else set()
        notes = [
            f"{name} is left out as asked, although another package requires it."
            for name in terms.absent
            if name in needed
        ]
    return Solution(found.files, [*found.notes, *notes])


def _step_back(
    found: Solution,
    steps: dict[str, int],
    solver: Solver,
    stack: Sequence[File],
    attempt: Callable[[Solver], Solution],
) -> Solution:
    """For `latest-N`, go N times to the newest older release that can be installed."""
    for name, count in steps.items():
        for _ in range(count):
            version = _version(name, found, stack)
            solver = replace(solver, constraints=(*solver.constraints, f"{name}<{version}"))
            try:
                found = attempt(solver)
            except ImpossibleError:
                raise ImpossibleError(f"no release of {name} before {version} fits") from None
    return found


def _version(name: str, found: Solution, stack: Sequence[File]) -> str:
    return next(file.version for file in (*found.files, *stack) if file.name == name)
