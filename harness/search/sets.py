"""Find the package behind a difference between two sets of pins, and then its release."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Protocol

from harness.environment.difference import Move, moves
from harness.environment.versions import version_key
from harness.packages.cache import digest
from harness.search.algorithms import narrow
from harness.search.base import Search
from harness.search.judges import Judge
from harness.search.trials import Setup, SetupPair

# The version of each package of an environment, by its name.
PinnedVersions = Mapping[str, str]
# New versions for some packages. None removes one.
Moves = Mapping[str, str | None]


class SetChange(NamedTuple):
    """Two environments, of which only the second shows the difference."""

    before: PinnedVersions
    after: PinnedVersions

    @property
    def moves(self) -> list[Move]:
        return sorted(moves(self.before, self.after), key=itemgetter("name"))

    @property
    def moved(self) -> list[str]:
        return [move["name"] for move in self.moves]


class Environments(Protocol):
    def setup(self, pins: PinnedVersions) -> Setup:
        """Return the setup that has exactly these pins."""

    def solve(self, step: SetChange, changes: Moves) -> PinnedVersions | None:
        """Apply the changes to `step.before`, and take other packages along if they must follow.

        Those go no further than `step.after`. Return None if the metadata allow no such set.
        """

    def force(self, step: SetChange, changes: Moves) -> PinnedVersions | None:
        """Apply the changes whatever the metadata say. Return None if that is not worth a try."""

    def releases(self, name: str, first: str, last: str) -> Sequence[str]:
        """List the releases from `first` to `last`, with both. They may run from new to old."""

    def yanked(self, name: str) -> Sequence[str]:
        """List the releases that `releases` leaves out, since no search may end on one."""


@dataclass(frozen=True)
class SetResult:
    # It moves one package, or several that could not be tested apart.
    step: SetChange
    # The releases inside the step that could not be tested, for each of those packages.
    untested: Mapping[str, Sequence[str]]
    # The packages of other findings, without which this step makes no difference.
    needs: tuple[str, ...] = ()


def applied(pins: PinnedVersions, changes: Moves) -> dict[str, str]:
    return {name: version for name, version in {**pins, **changes}.items() if version}


def name_of(start: str, known: PinnedVersions, pins: PinnedVersions) -> str:
    """Name a set by how it differs from a known one. No other set gets the same name."""
    others = [f"{name} {pins.get(name, 'removed')}" for name in SetChange(known, pins).moved]
    if len(others) < 4:
        return f"{start} with {', '.join(others)}"
    return f"{start} with {len(others)} other versions ({digest(sorted(pins.items()))[:6]})"


class SetSearch(Search):
    """Names the package at fault, by delta debugging. After `deadline` it tries nothing new."""

    def __init__(
        self, judge: Judge, environments: Environments, deadline: float = math.inf
    ) -> None:
        super().__init__(judge)
        self._environments = environments
        self._deadline = deadline

    def setups(self, step: SetChange) -> SetupPair:
        return self._setup(step.before), self._setup(step.after)

    def find(self, whole: SetChange, suspect: str | None = None) -> list[SetResult]:
        """Find one cause of a difference that the judge has seen. It may take several packages.

        `suspect` is a package that another search has already confirmed across `whole`. Then the
        only question is whether it, or something that moved with it, is at fault. So there is at
        most one result, and one that still has the suspect is not measured again.
        """
        step = self._reduce(whole, suspect)
        if suspect not in step.moved and not self._confirms(step):
            return []
        steps = [step] if suspect else self._with_other_needed_steps(whole, step)
        names = [name for step in steps for name in step.moved]
        return [
            self._result(step, needs=tuple(name for name in names if name not in step.moved))
            for step in steps
        ]

    def _with_other_needed_steps(self, whole: SetChange, first: SetChange) -> list[SetChange]:
        """Move only what was found. If that is harmless, the fault needs another package too."""
        steps = [first]
        while (alone := self._alone(whole, steps)) and self._is_harmless(whole.before, alone):
            rest = SetChange(alone, steps[-1].after)
            if not self.judge.is_worse(*self.setups(rest)):
                break
            step = self._reduce(rest)
            known = {name for earlier in steps for name in earlier.moved}
            if known.intersection(step.moved) or not self._confirms(step):
                break
            steps.append(step)
        return steps

    def _reduce(self, step: SetChange, suspect: str | None = None) -> SetChange:
        """Narrow a step to as few packages and releases as can be tested. Try `suspect` first."""
        solve, force = self._environments.solve, self._environments.force
        searched: set[str] = set()
        step = self._split(step, solve, suspect)
        # Packages that are tied by their metadata are forced apart only between two neighbouring
        # releases, where that is most likely to work.
        while True:
            wide = (
                name for name in step.moved if name not in searched and self._inside(step, name)
            )
            if name := next(wide, None):
                searched.add(name)
                step = self._split(self._search_releases(step, name), solve, suspect)
            narrower = self._split(step, force, suspect)
            if name is None and narrower == step:
                return step
            step = narrower

    def _confirms(self, step: SetChange) -> bool:
        """Measure the step again. If its difference does not repeat, a note says so."""
        if reason := self.why_no_change(self.setups(step)):
            self.notes.append(reason)
        return not reason

    def _result(self, step: SetChange, needs: tuple[str, ...] = ()) -> SetResult:
        return SetResult(step, {name: self._untested(step, name) for name in step.moved}, needs)

    def _untested(self, step: SetChange, name: str) -> Sequence[str]:
        if name not in step.before or name not in step.after:
            return ()
        known = [*self._inside(step, name), *self._environments.yanked(name)]
        return between(known, step.before[name], step.after[name])[1:-1]

    def _split(
        self,
        step: SetChange,
        mix: Callable[[SetChange, Moves], PinnedVersions | None],
        suspect: str | None,
    ) -> SetChange:
        """Move a part of the packages, and keep the side that has most of the difference."""
        while True:
            for part in _parts(step.moved, suspect):
                middle = mix(step, {name: step.after.get(name) for name in part})
                if middle and middle not in step and (halved := self._halve(step, middle)):
                    step = halved
                    break
            else:
                return step

    def _halve(self, step: SetChange, middle: PinnedVersions) -> SetChange | None:
        if (position := self._position(step.before, middle, step.after)) is None:
            return None
        halved = SetChange(middle, step.after) if position < 0.5 else SetChange(step.before, middle)
        # A solver may answer with releases that neither side has, and so move no fewer packages.
        return halved if len(halved.moved) < len(step.moved) else None

    def _search_releases(self, step: SetChange, name: str) -> SetChange:
        versions = [step.before[name], *self._inside(step, name), step.after[name]]
        known: dict[str, PinnedVersions] = {versions[0]: step.before, versions[-1]: step.after}

        def position(low: str, version: str, high: str) -> float | None:
            around, move = SetChange(known[low], known[high]), {name: version}
            pins = self._environments.solve(around, move) or self._environments.force(around, move)
            if pins is None:
                return None
            known[version] = pins
            return self._position(around.before, pins, around.after)

        before, after = narrow(versions, position)
        return SetChange(known[before], known[after])

    def _inside(self, step: SetChange, name: str) -> Sequence[str]:
        if name not in step.before or name not in step.after:
            return ()
        return self._environments.releases(name, step.before[name], step.after[name])[1:-1]

    def _alone(self, whole: SetChange, steps: Sequence[SetChange]) -> PinnedVersions | None:
        """Apply only these steps to the first environment. None means that they need no more."""
        last = steps[-1].after
        changes = {name: last.get(name) for step in steps for name in step.moved}
        alone = self._environments.solve(SetChange(whole.before, last), changes)
        return None if alone == last else alone

    def _is_harmless(self, start: PinnedVersions, pins: PinnedVersions) -> bool:
        return self.judge.is_worse(*self.setups(SetChange(start, pins))) is False

    def _position(
        self, low: PinnedVersions, middle: PinnedVersions, high: PinnedVersions
    ) -> float | None:
        if time.monotonic() > self._deadline:
            return None
        return self.judge.position(self._setup(low), self._setup(middle), self._setup(high))

    def _setup(self, pins: PinnedVersions) -> Setup:
        return self.add(self._environments.setup(pins))


def _parts(names: Sequence[str], suspect: str | None) -> Iterator[Sequence[str]]:
    """Yield the halves, then the quarters, down to single names, and then all but one name."""
    if len(names) < 2:
        return
    if suspect and suspect in names:
        yield [suspect]
        yield [name for name in names if name != suspect]
    count = 1
    while count < len(names):
        count = min(2 * count, len(names))
        for index in range(count):
            yield names[index * len(names) // count : (index + 1) * len(names) // count]
    if len(names) > 2:
        for left_out in names:
            yield [name for name in names if name != left_out]


def between(known: Sequence[str], first: str, last: str) -> list[str]:
    """List `first`, the known releases that lie between, and `last`, in that direction."""
    low, high = sorted(map(version_key, (first, last)))
    inside = [version for version in known if low < version_key(version) < high]
    inside.sort(key=version_key, reverse=version_key(first) > version_key(last))
    return [first, *inside, last]
