"""List the cases of a matrix, for this machine and for the data that the user names."""

from dataclasses import replace
from pathlib import Path

from harness.engines import host
from harness.matrix.model import Matrix
from harness.results.plan import Plan
from harness.suites import Case, Data


def cases_of(matrix: Matrix, cores: int | None = None) -> list[Case]:
    """Return the cases for this many cores, by default those of this machine."""
    return matrix.cases(cores or len(host.cpus()))


def planned_cores(plan: Plan) -> int:
    """Return the number of cores that the run's cases were made for."""
    return plan.machine.get("cores") or len(host.cpus())


def with_data(matrix: Matrix, paths: tuple[str, ...]) -> Matrix:
    """Return the matrix with the paths of `--data`, if there are any, in place of its own."""
    if not paths:
        return matrix
    data = replace(matrix.data or Data(paths), paths=paths, base=Path(), where="")
    return replace(matrix, data=data)
