"""Locks, builds and measures the environments that a search asks for, one step at a time."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from harness import __version__
from harness.analysis.pixels import Pixels, Stage
from harness.analysis.timings import Timing, timings
from harness.errors import InputError
from harness.matrix.cases import Case
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.measure.lockstep import CaseOptions
from harness.packages.cache import Cache, digest, file_sha256
from harness.packages.locking import checkouts, completing
from harness.packages.locking.lock import Lock, read_lock
from harness.packages.locking.parts import parts_of
from harness.packages.locking.recipe import Recipe
from harness.packages.locking.resolve import Resolver
from harness.progress import Progress
from harness.results.run import FAILED, OK, SKIPPED, Run
from harness.runner.builder import BuildResult, CellBuilder
from harness.runner.measuring import Job, measure
from harness.runner.rounds import RoundOptions
from harness.runner.torchdata import recipe_of
from harness.search.options import Limits, script_of
from harness.search.store import Search, open_search
from harness.shipped import shipped


@dataclass(frozen=True)
class Setup:
    """One environment of a search, under the name that the answer gives it."""

    name: str
    cell: Cell
    requirements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Observation:
    """One execution of a case. `skipped` means that it says nothing about the environment."""

    status: str
    reason: str | None = None
    details: str | None = None
    output: Stage = field(default_factory=dict)
    peak_bytes: int | None = None


class TrialRunner:
    def __init__(
        self, builder: CellBuilder, resolver: Resolver, search: Search, limits: Limits
    ) -> None:
        self.limits = limits
        self.progress = builder.progress
        self.builder = builder
        self.pixels = Pixels(self._blob)
        # By the name of the setup.
        self.built: dict[str, BuildResult] = {}
        self.proofs: dict[str, Mapping[str, Any]] = {}
        self.resumed = 0
        self._resolver = resolver
        self._search = search
        self._obstacles: dict[str, str | None] = {}
        self._first: dict[tuple[str, str], Observation] = {}
        self._runs: list[Run] = []
        self._scripts: dict[Path, str] = {}

    @property
    def environments(self) -> int:
        return len(self.built)

    def obstacle(self, setup: Setup) -> str | None:
        """Build the setup, and say why that could not be done."""
        if setup.name not in self._obstacles:
            self._obstacles[setup.name] = setup.cell.why_impossible() or self._build(setup)
        return self._obstacles[setup.name]

    def seen(self, setup: Setup, case: Case) -> Observation:
        """The first execution of the case there."""
        self.look([setup], [case])
        return self._first[setup.name, case.id]

    def look(self, setups: Sequence[Setup], cases: Sequence[Case]) -> None:
        """Execute the cases, side by side, wherever that has not been done."""
        new = [s for s in setups if any((s.name, case.id) not in self._first for case in cases)]
        for setup in filter(self.obstacle, new):
            for case in cases:
                self._first[setup.name, case.id] = Observation(SKIPPED, self.obstacle(setup))
        if ready := [setup for setup in new if not self.obstacle(setup)]:
            self._note(self._run("Running", ready, cases, self._untimed()), ready, cases)

    def repeat(self, setups: Sequence[Setup], case: Case, times: int) -> list[list[Observation]]:
        """For each setup, that many more executions, each in a process of its own."""
        copies = [replace(case, id=f"{case.id}#{n}", family=None) for n in range(times)]
        run = self._run("Confirming", setups, copies, self._untimed(), afresh=True)
        return [[_observation(run, setup, each) for each in copies] for setup in setups]

    def race(
        self,
        pair: tuple[Setup, Setup],
        cases: Sequence[Case],
        threshold: float | None = None,
        budget: float | None = None,
        afresh: bool = False,
    ) -> dict[str, Timing]:
        """By case, the second setup's time against the first's, taken in lockstep."""
        if any(map(self.obstacle, pair)):
            return {}
        effort = RoundOptions(
            False, self.limits.budget or budget, CaseOptions(timeout=self.limits.timeout)
        )
        run = self._run(
            "Confirming" if afresh else "Timing", pair, cases, effort, threshold, afresh
        )
        self._note(run, pair, cases)
        return {
            case: timing
            for (cell, case), timing in timings(run).items()
            if cell == pair[1].cell.id and timing.estimate
        }

    def _build(self, setup: Setup) -> str | None:
        lock, cell = self._search.lock, setup.cell
        parts = completing.needed_parts([cell], setup.requirements)
        completing.complete(lock, parts, self.builder.cache, Progress(), resolver=self._resolver)
        self._search.save_lock()
        if reason := lock.why_impossible(cell, setup.requirements):
            return reason
        recipe = recipe_of(cell, setup.requirements, lock)
        # All else is held where the first environment has it.
        if isinstance(recipe, Recipe) and not self._resolver.preferred:
            self._resolver.preferred = (*recipe.stack, *recipe.packages)
        (built,) = self.builder.build_recipes({cell: recipe})
        self.built[setup.name] = built
        return built.reason

    def _untimed(self) -> RoundOptions:
        return RoundOptions(quick=True, pace=CaseOptions(timeout=self.limits.timeout, timed=False))

    def _run(
        self,
        verb: str,
        setups: Sequence[Setup],
        cases: Sequence[Case],
        effort: RoundOptions,
        threshold: float | None = None,
        afresh: bool = False,
    ) -> Run:
        built = [self.built[setup.name] for setup in setups]
        images = [item.runtime and (item.cell.id, item.runtime.target.id) for item in built]
        name = digest(verb, images, [case.id for case in cases], asdict(effort), threshold)
        run = None if afresh else self._search.finished_run(name)
        names = " and ".join(setup.name for setup in setups)
        if run:
            self.resumed += 1
            self.progress.say(f"Resuming: {names} had been measured.")
        else:
            cells = tuple(item.cell for item in built)
            matrix = Matrix(Path(), cells, threshold=threshold or self.limits.threshold)
            # The rounds of each small run would bury the steps of the search.
            quiet = copy.copy(self.builder)
            quiet.progress = Progress()
            edited = self._edited(cases)
            with self.progress.task(f"{verb} {names}"):
                job = Job(matrix, self._search.lock, built, cases)
                run = measure(job, quiet, effort, self._search.new_run_folder(name))
            if edited := edited or self._edited(cases):
                self._search.discard_run(name)
                raise InputError(f"{edited} was edited during the search.", "Run it again.")
        self._runs.append(run)
        return run

    def _edited(self, cases: Sequence[Case]) -> Path | None:
        """A script whose text is no longer what the search began with."""
        scripts = {script: file_sha256(script) for script in filter(None, map(script_of, cases))}
        changed = (s for s, now in scripts.items() if self._scripts.setdefault(s, now) != now)
        return next(changed, None)

    def _note(self, run: Run, setups: Sequence[Setup], cases: Sequence[Case]) -> None:
        for setup in setups:
            self.proofs[setup.name] = run.cells.get(setup.cell.id, {}).get("proof") or {}
            for case in cases:
                self._first.setdefault((setup.name, case.id), _observation(run, setup, case))

    def _blob(self, sha256: str) -> bytes | None:
        found = (run.blob(sha256) for run in self._runs)
        return next((data for data in found if data is not None), None)


def _observation(run: Run, setup: Setup, case: Case) -> Observation:
    status, reason = run.case_status(setup.cell.id, case.id)
    event = run.cases.get((setup.cell.id, case.id), {})
    if status == OK:
        return Observation(OK, output=event["stages"][-1], peak_bytes=event.get("peak_bytes"))
    return Observation(FAILED if status == FAILED else SKIPPED, reason, event.get("details"))


def starting_lock(matrix: Matrix | None, own: Lock | None = None) -> Lock:
    """The matrix's own pins, over those that imgmatrix ships, whose images may well be built."""
    lock = read_lock(shipped("matrix.lock"))
    parts = {key: files for key, files in lock.parts.items() if not key.startswith("packages ")}
    own = own or (read_lock(matrix.lock_path) if matrix else Lock())
    lock = Lock(parts | own.parts, dict(own.impossible))
    if matrix:
        checkouts.pin_folders(matrix, lock, Cache.default())
    return lock


def pin(cell: Cell, requirements: Sequence[str], lock: Lock, builder: CellBuilder) -> Cell:
    """A floating cell at the releases that the lock holds, which gains the same parts for it."""
    if not cell.floats:
        return cell
    parts = completing.needed_parts([cell], requirements)
    completing.complete(lock, parts, builder.cache, builder.progress)
    if reason := lock.why_impossible(cell, requirements):
        raise InputError(f"{cell.id} cannot exist: {reason}.", "Choose another cell.")
    pinned = Recipe.of(cell, requirements, lock).pinned(cell)
    for role, part in parts_of(cell, requirements).items():
        lock.parts[parts_of(pinned, requirements)[role].key] = lock.parts[part.key]
    return pinned


@contextmanager
def open_trials(
    builder: CellBuilder,
    resolver: Resolver,
    question: Mapping[str, Any],
    limits: Limits,
    lock: Lock,
) -> Iterator[TrialRunner]:
    """`question` must hold all that the measurements depend on: it names the stored search."""
    question = {**question, **asdict(limits), "engine": builder.engine.name}
    question |= {"imgmatrix": __version__, "lock": digest(lock.text())}
    with open_search(builder.cache, question, builder.progress) as search:
        if not search.lock.parts:
            search.lock = lock
        yield TrialRunner(builder, resolver, search, limits)
