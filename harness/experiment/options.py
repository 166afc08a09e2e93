"""Hold the options of `run`, and work out what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.engines import host
from harness.errors import InputError
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cases
from harness.results.kinds import REGRESSIONS, ChangeKind
from harness.suites import Case, Data, Tier


def cases_of(matrix: Matrix, cores: int | None = None) -> list[Case]:
    """Return the cases for this many cores, by default those of this machine."""
    return matrix.cases(cores or len(host.cpus()))


@dataclass(frozen=True)
class RunOptions:
    """The options of `run`, under the names of its flags."""

    engine: str | None = None
    cells: Sequence[str] = ()
    cases: Sequence[str] = ()
    data: tuple[str, ...] = ()
    quick: bool = False
    full: bool = False
    budget: float | None = None
    threshold: float | None = None
    # None if it was not given, so that a resumed run keeps its own.
    timeout: float | None = None
    measure_all: bool = False
    fail_on: Sequence[ChangeKind] = ()
    upgrade: bool = False
    to: Path | None = None
    against: str | None = None
    pre: bool = False
    bisect: bool = False
    # Which part, from 1, and of how many.
    shard: tuple[int, int] | None = None
    resume: bool = False
    folder: Path | None = None

    def __post_init__(self) -> None:
        if self.quick and self.full:
            raise InputError(
                "--quick and --full contradict each other.",
                "For every case in one round, use --quick --case '*'.",
            )
        if self.is_upgrade and self.against is not None:
            raise InputError(
                "--against and --upgrade each choose what to compare with.",
                "To judge new releases too, run `imgmatrix lock --upgrade` and then --against.",
            )

    @property
    def has_formers(self) -> bool:
        return self.is_upgrade or self.against is not None

    @property
    def is_upgrade(self) -> bool:
        return self.upgrade or self.to is not None

    @property
    def gate(self) -> list[ChangeKind]:
        """Return the kinds of regression that fail the run.

        An upgrade always fails on errors. Once a broken release is in the lock, it would never
        again be compared with one that works.
        """
        if not self.has_formers:
            return list(self.fail_on)
        return list(dict.fromkeys((*(self.fail_on or REGRESSIONS), ChangeKind.ERROR)))

    @property
    def one_round(self) -> bool:
        # One round gives no verdict, so a gate on time could never fail.
        return self.quick and ChangeKind.SLOWER not in self.gate

    @property
    def rounds_budget(self) -> float | None:
        return self.budget and self.budget / (2 if self.bisect else 1)

    def applied_to(self, matrix: Matrix) -> Matrix:
        """Return the matrix with `--threshold` and `--data` in place of its own values."""
        data = matrix.data
        if self.data:
            data = replace(data or Data(self.data), paths=self.data, base=Path(), where="")
        return replace(matrix, threshold=self.threshold or matrix.threshold, data=data)

    def select_cases(self, matrix: Matrix, cores: int | None = None) -> list[Case]:
        tier = Tier.QUICK if self.quick else Tier.FULL if self.full else Tier.DEFAULT
        return select_cases(cases_of(matrix, cores), self.cases, tier)
