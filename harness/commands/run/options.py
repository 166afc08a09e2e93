"""Hold the options of `run`, and work out what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import InputError
from harness.experiment.cases import cases_of, with_data
from harness.experiment.options import upgrade_kinds
from harness.matrix.model import Matrix
from harness.matrix.selection import select_cases
from harness.measure.options import MeasureOptions
from harness.results.kinds import ChangeKind
from harness.results.plan import Effort
from harness.suites import Case, Tier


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
        """Return the kinds of regression that fail the run."""
        return upgrade_kinds(self.fail_on) if self.has_formers else list(self.fail_on)

    @property
    def one_round(self) -> bool:
        # One round gives no verdict, so a gate on time could never fail.
        return self.quick and ChangeKind.SLOWER not in self.gate

    @property
    def rounds_budget(self) -> float | None:
        if self.budget and self.bisect:
            return self.budget / 2
        return self.budget

    def measure_options(self, stored: Effort | None = None) -> MeasureOptions:
        """A resumed run continues with its `stored` options, unless they are given again."""
        if stored is None:
            stored = {"quick": self.one_round}
        return MeasureOptions(
            quick=stored.get("quick", False),
            budget=self.rounds_budget or stored.get("budget"),
            timeout=self.timeout or stored.get("timeout", MeasureOptions.timeout),
            measure_all=self.measure_all or stored.get("measure_all", False),
        )

    def applied_to(self, matrix: Matrix) -> Matrix:
        """Return the matrix with `--threshold` and `--data` in place of its own values."""
        return replace(with_data(matrix, self.data), threshold=self.threshold or matrix.threshold)

    def select_cases(self, matrix: Matrix, cores: int | None = None) -> list[Case]:
        if self.quick:
            tier = Tier.QUICK
        elif self.full:
            tier = Tier.FULL
        else:
            tier = Tier.DEFAULT
        return select_cases(cases_of(matrix, cores), self.cases, tier)
