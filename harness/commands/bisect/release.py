"""Find the release that changed a case's error, output, time or memory."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from harness.commands.bisect.dates import DateCheck, Dates
from harness.commands.bisect.dependencies import find_cause
from harness.commands.bisect.release_range import BaseCell, ReleaseRange, by_name, package_name
from harness.commands.searches import options
from harness.commands.searches.notes import first_line
from harness.commands.searches.options import Options
from harness.commands.searches.results import BisectResult, TriedRelease
from harness.environment.names import TORCHES
from harness.environment.versions import version_key
from harness.errors import Error, InputError
from harness.experiment.builder import CellBuilder
from harness.matrix.axes import FROM_PYPI, LATEST, normalize
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.model import Matrix
from harness.matrix.selection import one_cell
from harness.packages.lock.file import Lock
from harness.packages.releases import Releases
from harness.packages.solve.resolver import Resolver
from harness.packages.solve.user_files import resolver_for
from harness.results.kinds import SearchOutcome, Status
from harness.search.judges import JUDGES, ErrorJudge, Judge
from harness.search.ordered import OrderedSearch
from harness.search.results import Change, SearchKind
from harness.search.trials import (
    Setup,
    SetupPair,
    TrialRunner,
    locked_files,
    open_trials,
    pin,
    starting_lock,
)
from harness.suites import Case


@dataclass(frozen=True, kw_only=True)
class BisectOptions(Options):
    package: str
    good: str
    bad: str
    on: SearchKind = SearchKind.ERROR
    python: str | None = None
    # The requirements of --with.
    extra: Sequence[str] = ()
    every: bool = False
    commits: bool = False
    repo: str | None = None


# Goes on from an answer, and edits it. It gets the two setups of each change, the older first.
Follow = Callable[[BisectResult, Judge, Sequence[SetupPair]], None]


@dataclass(frozen=True)
class BisectTask:
    given: BisectOptions
    case: Case
    matrix: Matrix | None = None
    # The cell of that matrix to start from, and its lock if that is not the matrix's own.
    cell: Cell | None = None
    lock: Lock | None = None
    deadline: float = math.inf

    @classmethod
    def of(cls, given: BisectOptions, glob: str | None) -> "BisectTask":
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
        words += ["--all"] * given.every
        return shlex.join([*words, *given.limits(self.matrix).arguments()])


def base_cell(request: BisectTask, builder: CellBuilder) -> tuple[BaseCell, Lock]:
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
        base.axes["torch"] = LATEST + FROM_PYPI
    return base, lock


def bisect(request: BisectTask, builder: CellBuilder, follow: Follow | None = None) -> BisectResult:
    given, package = request.given, package_name(request.given.package)
    if given.on == SearchKind.TIME:
        options.only_timed([request.case])
    resolver = Resolver(builder.cache)
    base, lock = base_cell(request, builder)
    if base.file:
        resolver = resolver_for(base.file, resolver)
    if request.matrix and request.cell:
        resolver.preferred = locked_files(request.cell, request.matrix.requirements, lock)
    with builder.progress.task(f"Listing the releases of {package}"):
        releases = ReleaseRange(Releases(resolver), package, base, given.good, given.bad)
        setups = releases.setups()
    builder.progress.say(
        f"{package} {releases.good} to {releases.bad}: {len(releases.versions)} releases, "
        f"on Python {releases.python}."
    )
    key = asdict(replace(base, file=None)) | {"file": base.file.digest if base.file else None}
    key |= {"bisect": package, "ends": [releases.good, releases.bad], "python": releases.python}
    key |= {"on": given.on, "case": options.identity(request.case)}
    with open_trials(builder, resolver, key, given.limits(request.matrix), lock) as trials:
        result = search_releases(request, releases, setups, trials, follow, Dates(resolver.pypi))
    # A script may import torch where `needs_torch` cannot see it, such as in a function.
    if base.lacks_torch(package) and trials.all_lack(TORCHES):
        builder.progress.say("The case needs torch, so the search starts again with it.")
        given = replace(given, extra=(*given.extra, "torch"))
        return bisect(replace(request, given=given), builder, follow)
    return result


def search_releases(
    request: BisectTask,
    releases: ReleaseRange,
    setups: list[Setup],
    trials: TrialRunner,
    follow: Follow | None = None,
    dates: Dates | None = None,
) -> BisectResult:
    """Search with today's dependencies or, where those are in the way, with each release's own."""
    errors = ErrorJudge(trials, request.case)
    dated = releases.by_date(dates) if dates else None
    check = DateCheck(errors, dated.setups() if dated else ())
    # Lock the older end first. Its dependencies are kept for the rest, and newer releases
    # can use them.
    ends = setups[:: max(1, len(setups) - 1)]
    trials.run(ends[::-1] if releases.backwards else ends, [request.case])
    sought = ends[1:] if request.given.on == SearchKind.ERROR else []
    if not (obstacle := check.obstacle(ends, sought)):
        search, outcome = _search(request, releases, setups, trials)
        obstacle = check.obstacle(_in_the_way(search, sought, request.given.every)[:1])
    if obstacle and dated:
        trials.builder.progress.say(f"{releases.package} {obstacle} The search starts again.")
        trials.start_again({setup.name: version for version, setup in check.dated.items()})
        releases, check = dated, DateCheck(errors, ())
        search, outcome = _search(request, releases, releases.setups(), trials)
        search.notes.insert(0, f"{obstacle} So each release got the dependencies of its date.")
    elif outcome == SearchOutcome.NO_CHANGE:
        then = releases.at_newer_end(dates) if dates else None
        if then and _start_again_if_hidden(search.judge, then, ends):
            releases, check = then, DateCheck(errors, ())
            search, outcome = _search(request, releases, releases.setups(), trials)
            search.notes.insert(
                0, f"Today's dependencies hide the change. So each release got those of {then.day}."
            )
    changes = [_change(search, pair, releases, check, request.deadline) for pair in search.pairs]
    pairs = [(b, a) for a, b in reversed(search.pairs)] if releases.backwards else search.pairs
    python = None if releases.other_pythons or releases.day or obstacle else releases.python
    if others := sorted(set(releases.other_pythons.values()), key=version_key):
        search.notes.append(f"No one Python fits the range, so some ran on {' or '.join(others)}.")
    given = replace(request.given, good=releases.good, bad=releases.bad)
    command = replace(request, given=replace(given, python=given.python or python)).command
    result: BisectResult = {
        **search.result(outcome, changes[::-1] if releases.backwards else changes, command),
        "package": releases.package,
        "good": releases.good,
        "bad": releases.bad,
        "python": releases.python,
        "releases": len(releases.versions),
        "tried": _tried(search, releases),
    }
    if follow:
        follow(result, search.judge, pairs)
    return result


def _start_again_if_hidden(judge: Judge, then: ReleaseRange, ends: Sequence[Setup]) -> bool:
    """Tell whether ends that agree today differ in `then`. If so, free the names of the setups."""
    trials = judge.trials
    check = DateCheck(ErrorJudge(trials, judge.case), then.setups())
    if not check.shows_change(judge, ends[0], ends[-1]):
        return False
    trials.builder.progress.say(f"The ends differ as of {then.day}. The search starts again.")
    trials.start_again({setup.name: version for version, setup in check.dated.items()})
    return True


def _search(
    request: BisectTask, releases: ReleaseRange, setups: list[Setup], trials: TrialRunner
) -> tuple[OrderedSearch, SearchOutcome]:
    judge = JUDGES[request.given.on](trials, request.case)
    search = OrderedSearch(judge, releases.published, request.deadline)
    _drop_unbuildable_ends(search, releases, setups)
    return search, search.try_all(setups) if request.given.every else search.bisect(setups)


def _in_the_way(search: OrderedSearch, sought: Sequence[Setup], every: bool) -> list[Setup]:
    """List the releases that failed with another error where that has cost the answer."""
    inside = {name for pair in search.pairs for name in search.between(pair)}
    errors = ErrorJudge(search.judge.trials, search.judge.case)
    return [
        setup
        for name, setup in search.tried.items()
        if (every or name in inside) and errors.fails(setup)
        if all(errors.differ(setup, end) for end in sought)
    ]


def _drop_unbuildable_ends(
    search: OrderedSearch, releases: ReleaseRange, setups: list[Setup]
) -> None:
    trials = search.judge.trials
    for side in (0, -1):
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


def _change(
    search: OrderedSearch,
    pair: SetupPair,
    releases: ReleaseRange,
    check: DateCheck,
    deadline: float,
) -> Change:
    """Describe a change from old to new, and name what else moved if that is its cause."""
    judge, package = search.judge, releases.package
    before, after = pair[::-1] if releases.backwards else pair
    untested = sorted(search.between(pair), key=version_key)
    change: Change = {**judge.change(before, after, package), "untested": untested}
    if twin := check.passing_twin(pair[1]):
        search.notes.append(f"{pair[1].name} passes with the dependencies of {twin.cell.as_of}.")
    compared = (twin, pair[1]) if twin else pair
    if all(map(judge.fails, compared)):
        return change  # A search would name what causes the other error.
    found, notes = find_cause(judge, compared, package, releases.index, deadline)
    search.notes += notes
    if found:
        old, new = found.step[::-1] if releases.backwards and not twin else found.step
        change["cause"] = [
            {"package": name, "before": old.get(name), "after": new.get(name)}
            for name in found.step.moved
        ]
    return change


def _tried(search: OrderedSearch, releases: ReleaseRange) -> list[TriedRelease]:
    """List the releases that were tried, and those in the range that no index has."""
    rows = {name: search.judge.tried(setup) for name, setup in search.tried.items()}
    for version in releases.versions:
        if reason := releases.why_unavailable(version):
            rows[version] = {"status": Status.SKIPPED, "reason": reason, "loaded": None}
    names = sorted(rows, key=version_key)
    return [{"version": name, "python": releases.python_of(name), **rows[name]} for name in names]
