"""SHIM: import these from harness.suites, and call `matrix.cases(cores)`."""

from harness.matrix.model import Matrix
from harness.suites import Case, Tier, make_cases, script_case
from harness.suites.case import DATA_IMAGES, DATA_SHARDS

__all__ = ["DATA_IMAGES", "DATA_SHARDS", "Case", "Tier", "all_cases", "script_case"]


def all_cases(matrix: Matrix, cores: int) -> list[Case]:  # SHIM
    return make_cases(matrix.suites, matrix.scripts, matrix.data, cores)
