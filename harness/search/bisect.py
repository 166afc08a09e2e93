"""Find the release that changed a case's error, output, time or memory."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from harness.errors import Error, InputError
from harness.matrix.axes import LATEST, normalize
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.matrix.selection import one_cell
from harness.packages.files import version_key
from harness.packages.locking.lock import Lock
from harness.packages.locking.resolve import Resolver
from harness.packages.releases import TORCHES, Releases
from harness.results.kinds import Status
from harness.runner.builder import CellBuilder
from harness.search import options
from harness.search.judges import JUDGES, Judge
from harness.search.options import Options
from harness.search.ordered import OrderedSearch
from harness.search.releases import BaseCell, ReleaseRange, by_name, package_name
from harness.search.results import BisectResult, Change, Kind, TriedRelease
from harness.search.signatures import first_line
from harness.search.trials import Pair, Setup, TrialRunner, open_trials, pin, starting_lock
from harness.suites import Case


@dataclass(frozen=True, kw_only=True)
class BisectOptions(Options):
    package: str
    good: str
    bad: str
    on: Kind = Kind.ERROR
    python: str | None = None
    # The requirements of --with.
    extra: Sequence[str] = ()
    every: bool = False
    commits: bool = False
    repo: str | None = None


# Goes on from an answer, and edits it. It gets the two setups of each change, the older first.
Follow = Callable[[BisectResult, Judge, Sequence[Pair]], None]


@dataclass(frozen=True)
class Request:
    given: BisectOptions
    case: Case
    matrix: Matrix | None = None
    # The cell of that matrix to start from, and its lock if that is not the matrix's own.
    cell: Cell | None = None
    lock: Lock | None = None
    deadline: float = math.inf

    @classmethod
    def of(cls, given: BisectOptions, glob: str | None) -> "Request":
        matrix = load(given.file) if glob else None
        cell = one_cell(matrix, glob) if matrix and glob else None
        return cls(given, *given.one_case(matrix), cell)

    @property
    def command(self) -> str:
        given = self.given
        words = ["imgmatrix", "bisect", package_name(given.package), "--good", given.good]
        words += ["--bad", given.bad, "--on", given.on, *given.arguments(self.matrix)]
        words += ["--case", self.case.id] if given.case else []
        words += ["--cell", self.cell.id] if self.cell else []
        words += ["--python", given.python] if given.python else []
        words += [word for text in given.extra for word in ("--with", text)]
        words += ["--repo", given.repo] if given.repo else []
        words += ["--commits"] * given.commits + ["--why"] * given.why
        return shlex.join([*words, *["--all"] * given.every, *given.limits(self.matrix).arguments])


def base_cell(request: Request, builder: CellBuilder) -> tuple[BaseCell, Lock]:
    """Return what all setups of the search share, and the lock to start from."""
    given, package = request.given, package_name(request.given.package)
    lock = starting_lock(request.matrix if request.cell else None, request.lock)
    base = BaseCell(requirements=by_name(request.case.requirements))
    if request.matrix and request.cell:
        options.require_built(request.cell)
        requirements = request.matrix.requirements
        base = BaseCell.of(pin(request.cell, requirements, lock, builder), requirements)
    if given.python:
        base.axes["python"] = normalize("python", given.python)
    for text in given.extra:
        base.add(text, package)
    if base.lacks_torch(package) and options.needs_torch(request.case):
        base.axes["torch"] = LATEST
    return base, lock


def bisect(request: Request, builder: CellBuilder, follow: Follow | None = None) -> BisectResult:
    given, package = request.given, package_name(request.given.package)
    if given.on == Kind.TIME:
        options.only_timed([request.case])
    resolver = Resolver(builder.cache)
    base, lock = base_cell(request, builder)
    with builder.progress.task(f"Listing the releases of {package}"):
        releases = ReleaseRange(Releases(resolver), package, base, given.good, given.bad)
        setups = releases.setups()
    builder.progress.say(
        f"{package} {releases.good} to {releases.bad}: {len(releases.versions)} releases, "
        f"on Python {releases.python}."
    )
    key = {"bisect": package, "ends": [releases.good, releases.bad], "python": releases.python}
    key |= {**asdict(base), "on": given.on, "case": options.identity(request.case)}
    with open_trials(builder, resolver, key, given.limits(request.matrix), lock) as trials:
        result = search_releases(request, releases, setups, trials, follow)
    # A script may import torch where `needs_torch` cannot see it, such as in a function.
    if base.lacks_torch(package) and trials.all_lack(TORCHES):
        builder.progress.say("The case needs torch, so the search starts again with it.")
        given = replace(given, extra=(*given.extra, "torch"))
        return bisect(replace(request, given=given), builder, follow)
    return result


def search_releases(
    request: Request,
    releases: ReleaseRange,
    setups: list[Setup],
    trials: TrialRunner,
    follow: Follow | None = None,
) -> BisectResult:
    judge = JUDGES[request.given.on](trials, request.case)
    search = OrderedSearch(judge, releases.published, request.deadline)
    _drop_unbuildable_ends(search, releases, setups)
    outcome = search.try_all(setups) if request.given.every else search.bisect(setups)
    pairs = search.pairs[::-1] if releases.backwards else search.pairs
    pairs = [(second, first) if releases.backwards else (first, second) for first, second in pairs]
    changes = [_change(search, pair, releases.package) for pair in pairs]
    given = replace(request.given, good=releases.good, bad=releases.bad, python=releases.python)
    result: BisectResult = {
        **search.result(outcome, changes, replace(request, given=given).command),
        "package": releases.package,
        "good": releases.good,
        "bad": releases.bad,
        "python": releases.python,
        "releases": len(releases.versions),
        "tried": _tried(search, releases),
    }
    if follow:
        follow(result, judge, pairs)
    return result


def _drop_unbuildable_ends(
    search: OrderedSearch, releases: ReleaseRange, setups: list[Setup]
) -> None:
    trials = search.judge.trials
    # Lock the older end first. Its dependencies are kept for the rest, and newer releases
    # can use them.
    for side in (-1, 0) if releases.backwards else (0, -1):
        while setups and trials.why_unbuildable(setups[side]):
            search.add(setups.pop(side))
    reasons = [
        releases.why_unavailable(end) or trials.why_unbuildable(search.tried[end])
        for end in (releases.good, releases.bad)
        if end not in (setup.name for setup in setups)
    ]
    if len(setups) < 2:
        cause = f"Fewer than two of these releases can be tested: {reasons[0]}"
        if any(built.status == Status.FAILED for built in trials.built.values()):
            raise Error(cause, "Choose other ends, or another --python.")
        raise InputError(cause, "Choose other ends, another --python or another --with.")
    if reasons:
        search.ends_tested = False
        search.notes += [f"An end cannot be tested: {first_line(why)}." for why in reasons]
        search.notes.append(f"The search ran from {setups[0].name} to {setups[-1].name} instead.")


def _change(search: OrderedSearch, pair: Pair, package: str) -> Change:
    untested = sorted(search.between(pair), key=version_key)
    return {**search.judge.change(*pair, package), "untested": untested}


def _tried(search: OrderedSearch, releases: ReleaseRange) -> list[TriedRelease]:
    """List the releases that were tried, and those in the range that no index has."""
    rows = {name: search.judge.tried(setup) for name, setup in search.tried.items()}
    for version in releases.versions:
        if reason := releases.why_unavailable(version):
            rows[version] = {"status": Status.SKIPPED, "reason": reason, "loaded": None}
    return [{"version": name, **rows[name]} for name in sorted(rows, key=version_key)]
