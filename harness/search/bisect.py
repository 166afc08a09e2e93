"""Find the release that changed a case's error, output, time or memory."""

import math
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any

from harness.errors import Error, InputError
from harness.matrix.axes import LATEST, NONE, normalize
from harness.matrix.cases import Case
from harness.matrix.cells import Cell
from harness.matrix.model import Matrix
from harness.packages.files import version_key
from harness.packages.indexes.releases import TORCHES, Releases
from harness.packages.locking.lock import Lock
from harness.packages.locking.resolve import Resolver
from harness.results.run import FAILED, SKIPPED
from harness.runner.builder import CellBuilder
from harness.search import evidence, options
from harness.search.algorithms import narrow
from harness.search.evidence import FOUND, INCONCLUSIVE, NO_CHANGE, RANGE
from harness.search.judges import JUDGES, Judge
from harness.search.options import ERROR, OUTPUT, TIME, Limits
from harness.search.releases import Ground, Line, package_name
from harness.search.trials import Setup, open_trials, pin, starting_lock

Pair = tuple[Setup, Setup]

# In a sweep over every release: how many run side by side, and the seconds for a first timing.
SWEEP_BATCH = 4
SWEEP_SECONDS = 10


@dataclass(frozen=True)
class Request:
    package: str
    good: str
    bad: str
    case: Case
    on: str = ERROR
    python: str | None = None
    extra: Sequence[str] = ()
    # The cell to start from, in its matrix.
    start: tuple[Matrix, Cell] | None = None
    every: bool = False
    limits: Limits = field(default_factory=Limits)
    # The options that chose the case, the cell and the engine, for the command in the answer.
    arguments: Sequence[str] = ()
    # The lock of the cell to start from, where that is not its matrix's own.
    lock: Lock | None = None
    # By `time.monotonic`. From then on no release is tried, and the answer is what is known.
    deadline: float = math.inf


def bisect(request: Request, builder: CellBuilder) -> dict[str, Any]:
    """A script may need torch without showing it: in a function, or through another package."""
    answer = _search(request, builder)
    reasons = [row["reason"] or "" for row in answer["tried"] if row["status"] != SKIPPED]
    lacking = [re.search(r"No module named 'torch(vision)?'", reason) for reason in reasons]
    if lacking and all(lacking) and _lacks_torch(_ground(request), request):
        builder.progress.say("The case needs torch, so the search starts again with it.")
        return _search(replace(request, extra=(*request.extra, "torch")), builder)
    return answer


def _search(request: Request, builder: CellBuilder) -> dict[str, Any]:
    package = package_name(request.package)
    if request.on == TIME:
        options.only_timed([request.case])
    resolver = Resolver(builder.cache)
    lock = starting_lock(request.start[0] if request.start else None, request.lock)
    if request.start:
        matrix, cell = request.start
        options.require_built(cell)
        request = replace(request, start=(matrix, pin(cell, matrix.requirements, lock, builder)))
    ground = _ground(request)
    with builder.progress.task(f"Listing the releases of {package}"):
        line = Line(Releases(resolver), package, ground, request.good, request.bad)
        setups = [line.setup(version) for version in line.candidates()]
    builder.progress.say(
        f"{package} {line.good} to {line.bad}: {len(line.versions)} releases, "
        f"on Python {line.python}."
    )
    asked = {"bisect": package, "ends": [line.good, line.bad], "python": line.python}
    about = {
        **asked,
        **asdict(ground),
        "on": request.on,
        "case": options.fingerprint(request.case),
    }
    with open_trials(builder, resolver, about, request.limits, lock) as trials:
        judge = JUDGES[request.on](trials, request.case)
        hunt = _Hunt(line, judge, request.on, request.deadline)
        setups = hunt.trim(setups)
        outcome, pairs = hunt.sweep(setups) if request.every else hunt.halve(setups)
        return {
            "format": evidence.FORMAT,
            "outcome": outcome,
            "changes": hunt.changes(pairs),
            "package": package,
            "good": line.good,
            "bad": line.bad,
            "on": request.on,
            "case": request.case.id,
            "python": line.python,
            "engine": builder.engine.name,
            "releases": len(line.versions),
            "environments": trials.environments,
            "resumed": trials.resumed,
            "tried": hunt.trials(),
            "notes": hunt.notes,
            "command": command(replace(request, good=line.good, bad=line.bad, python=line.python)),
        }


def _ground(request: Request) -> Ground:
    ground = Ground()
    if request.start:
        ground = Ground.of(request.start[1], request.start[0].requirements)
    elif request.case.params.get("reader") == "webdataset":
        ground.requirements["webdataset"] = "webdataset"
    if request.python:
        ground.axes["python"] = normalize("python", request.python)
    for text in request.extra:
        ground.add(text, package_name(request.package))
    if _lacks_torch(ground, request) and options.needs_torch(request.case):
        ground.axes["torch"] = LATEST
    return ground


def _lacks_torch(ground: Ground, request: Request) -> bool:
    return ground.axes.get("torch", NONE) == NONE and package_name(request.package) not in TORCHES


def command(request: Request) -> str:
    words = ["imgmatrix", "bisect", package_name(request.package)]
    words += ["--good", request.good, "--bad", request.bad, "--on", request.on, *request.arguments]
    words += ["--python", request.python] if request.python else []
    words += [word for text in request.extra for word in ("--with", text)]
    return shlex.join([*words, *["--all"] * request.every, *request.limits.arguments])


class _Hunt:
    """One search, with what it tried and what the user should know about it."""

    def __init__(self, line: Line, judge: Judge, on: str, deadline: float) -> None:
        self._deadline = deadline
        self._line = line
        self._judge = judge
        self._on = on
        self._tried: dict[str, Setup] = {}
        self._ends_tested = True
        self.notes: list[str] = []

    def trim(self, setups: list[Setup]) -> list[Setup]:
        """The line from its first to its last release that can be built."""
        line, obstacle = self._line, self._judge.trials.obstacle
        # The older end is locked first: the rest is held to its versions, which the newer can use.
        sides = (0, -1) if version_key(line.good) < version_key(line.bad) else (-1, 0)
        for side in sides:
            while setups and obstacle(setups[side]):
                self._try(setups.pop(side))
        reasons = [
            line.why_not(end) or obstacle(self._tried[end])
            for end in (line.good, line.bad)
            if end not in (setup.name for setup in setups)
        ]
        if len(setups) < 2:
            cause = f"Fewer than two of these releases can be tested: {reasons[0]}"
            if any(built.status == FAILED for built in self._judge.trials.built.values()):
                raise Error(cause, "Choose other ends, or another --python.")
            raise InputError(cause, "Choose other ends, another --python or another --with.")
        if reasons:
            self._ends_tested = False
            self.notes += [f"An end cannot be tested: {_first_line(why)}." for why in reasons]
            self.notes.append(f"The search ran from {setups[0].name} to {setups[-1].name} instead.")
        return setups

    def halve(self, setups: Sequence[Setup]) -> tuple[str, list[Pair]]:
        judge, ends = self._judge, (setups[0], setups[-1])
        judge.look([self._try(end) for end in ends])
        if stuck := [end for end in ends if judge.obstacle(end)]:
            self._note_stuck(stuck)
            return INCONCLUSIVE, []
        differ = judge.differ(*ends)
        if self._on == TIME:
            self.notes.append(evidence.ratio_sentence(judge, *ends))
        if differ is None:
            self.notes.append("The ends are neither the same nor different: raise --budget.")
            return INCONCLUSIVE, []
        if not differ:
            outcome = self._unchanged(ends)
            if outcome == NO_CHANGE and len(setups) > 2:
                self.notes.append(
                    "Most faults are mended later, so two ends that agree say nothing of the "
                    "releases between them. Add --all to try each one."
                )
            return outcome, []
        if self._on == ERROR and judge.seen(ends[1]).status != FAILED:
            self.notes.append(f"It is {ends[0].name} that fails, and {ends[1].name} passes.")
            if not self._ends_tested:
                # Whatever differs here is not the fault of the end that the user called bad.
                return INCONCLUSIVE, []
        pair = narrow(setups, self._position)
        if self._is_late() and abs(setups.index(pair[0]) - setups.index(pair[1])) > 1:
            self.notes.append("The budget was spent before the search had ended.")
            return RANGE, [pair]
        if self._on != TIME and not judge.differ(*pair):
            self.notes.append(
                f"The ends differ, but by small steps: {pair[0].name} and {pair[1].name}, where "
                "the search ended, count as the same."
            )
            return INCONCLUSIVE, []
        if doubt := judge.doubt(*pair):
            self.notes.append(doubt)
            return INCONCLUSIVE, []
        self._note_what_is_left(pair, ends[1])
        return self._outcome([pair]), [pair]

    def sweep(self, setups: Sequence[Setup]) -> tuple[str, list[Pair]]:
        judge = self._judge
        for start in range(0, len(setups), SWEEP_BATCH):
            judge.look([self._try(setup) for setup in setups[start : start + SWEEP_BATCH]])
        usable = [setup for setup in setups if not judge.obstacle(setup)]
        if len(usable) < 2:
            self._note_stuck([setup for setup in setups if setup not in usable][:1])
            return INCONCLUSIVE, []
        pairs, unsure = [], []
        for pair in pairwise(usable):
            changed = judge.changed(*pair, SWEEP_SECONDS)
            doubt = judge.doubt(*pair) if changed else None
            if doubt and self._on != TIME:
                self.notes.append(doubt)
                return INCONCLUSIVE, []
            if doubt or changed is None:
                unsure.append(f"{pair[0].name} and {pair[1].name}")
            elif changed:
                pairs.append(pair)
        if unsure:
            self.notes.append(
                f"No verdict between {'; '.join(unsure)}. A larger --budget may help."
            )
        if pairs:
            return self._outcome(pairs), pairs
        self._ends_tested &= (usable[0], usable[-1]) == (setups[0], setups[-1])
        return INCONCLUSIVE if unsure else self._unchanged((usable[0], usable[1])), []

    def changes(self, pairs: Sequence[Pair]) -> list[dict[str, Any]]:
        rows = []
        for pair in pairs:
            before, after = sorted(pair, key=lambda setup: version_key(setup.name))
            between = sorted(self._line.span(before.name, after.name)[1:-1], key=version_key)
            row = evidence.comparison(self._judge, before, after, self._line.package)
            rows.append(row | {"untested": between})
        return sorted(rows, key=lambda row: version_key(row["before"]))

    def trials(self) -> list[dict[str, Any]]:
        """Each release that was tried, and each in the range that the indexes cannot supply."""
        rows = {name: evidence.trial(self._judge, setup) for name, setup in self._tried.items()}
        for version in self._line.versions:
            if reason := self._line.why_not(version):
                rows[version] = {"status": "skipped", "reason": reason, "loaded": None}
        return [{"version": name, **rows[name]} for name in sorted(rows, key=version_key)]

    def _position(self, low: Setup, middle: Setup, high: Setup) -> float | None:
        return None if self._is_late() else self._judge.position(low, self._try(middle), high)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _try(self, setup: Setup) -> Setup:
        return self._tried.setdefault(setup.name, setup)

    def _outcome(self, pairs: Sequence[Pair]) -> str:
        gaps = any(len(self._line.span(first.name, second.name)) > 2 for first, second in pairs)
        return RANGE if gaps else FOUND

    def _unchanged(self, pair: Pair) -> str:
        """A flaky case can agree with itself by chance, so this too is confirmed."""
        if doubt := self._judge.doubt(*pair):
            self.notes.append(doubt)
            return INCONCLUSIVE
        if all(self._judge.seen(setup).status == FAILED for setup in self._tried.values()):
            self.notes.append("The case fails in every release that was tried.")
            self._note_missing_module(pair[0])
        if self._ends_tested:
            return NO_CHANGE
        self.notes.append(
            "Nothing changed there, but it may have in a release that was not tested."
        )
        return INCONCLUSIVE

    def _note_what_is_left(self, pair: Pair, bad: Setup) -> None:
        judge = self._judge
        if self._on == OUTPUT and judge.differ(pair[1], bad):
            self.notes.append(
                f"The output of {bad.name} differs from that of {pair[1].name} too, so there "
                "are more changes. Add --all to find each one."
            )
        if all(judge.seen(setup).status == FAILED for setup in pair):
            self.notes.append(
                f"{pair[0].name} fails too, with another error, which may hide this one: "
                f"{_first_line(judge.seen(pair[0]).reason)}. If another package causes that "
                "error, hold it at an older release with --with."
            )
        between = self._line.span(pair[0].name, pair[1].name)[1:-1]
        tried = [self._tried[version] for version in between if version in self._tried]
        if others := [setup.name for setup in tried if judge.seen(setup).status == FAILED]:
            self.notes.append(f"An error of another kind hides the answer in {', '.join(others)}.")

    def _note_stuck(self, setups: Sequence[Setup]) -> None:
        for setup in setups:
            why = _first_line(self._judge.obstacle(setup))
            self.notes.append(f"{setup.name} gave nothing to compare: {why}")
        if any(self._judge.seen(setup).status == FAILED for setup in setups):
            self.notes.append("Choose ends where the case passes, or search with --on error.")
            self._note_missing_module(setups[0])

    def _note_missing_module(self, setup: Setup) -> None:
        if found := re.search(r"No module named '(\w+)'", self._judge.seen(setup).reason or ""):
            self.notes.append(f"Add the package that supplies {found[1]} with --with.")


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0].removesuffix(" Its last lines:").rstrip(".")
