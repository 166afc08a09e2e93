"""Search an ordered list of setups for a change. They may be releases, or any other versions."""

import math
import time
from collections.abc import Sequence
from itertools import pairwise

from harness.commands.searches.notes import first_line
from harness.results.kinds import SearchOutcome as Outcome
from harness.search.algorithms import narrow
from harness.search.base import Search
from harness.search.judges import Judge
from harness.search.results import SearchKind
from harness.search.trials import Setup, SetupPair

# With --all, this many setups run side by side.
BATCH = 4


class OrderedSearch(Search):
    """One search. `order` names all versions, including those for which there is no setup.

    After `deadline`, by `time.monotonic`, `bisect` tries nothing new and returns what it knows.
    """

    def __init__(self, judge: Judge, order: Sequence[str], deadline: float = math.inf) -> None:
        super().__init__(judge)
        # The two setups around each change that was found.
        self.pairs: list[SetupPair] = []
        # False if the search does not reach an end that the user gave.
        self.ends_tested = True
        self._order = order
        self._deadline = deadline

    def between(self, pair: SetupPair) -> Sequence[str]:
        start, end = sorted(self._order.index(setup.name) for setup in pair)
        return self._order[start + 1 : end]

    def bisect(self, setups: Sequence[Setup]) -> Outcome:
        """Find one change between the first setup, which is good, and the last."""
        judge, (good, bad) = self.judge, (setups[0], setups[-1])
        self._run([good, bad])
        if untestable := list(filter(judge.why_untestable, (good, bad))):
            return self._nothing_to_compare(untestable)
        differ = judge.differ(good, bad)
        self.notes += judge.notes(good, bad)
        if differ is None:
            return self.inconclusive(judge.why_undecided(good, bad))
        if not differ:
            outcome = self._confirm_no_change((good, bad))
            if outcome == Outcome.NO_CHANGE and len(setups) > 2:
                self.notes.append(
                    "The two ends agree, but a version between them may have a regression that "
                    "was fixed later. Add --all to try each one."
                )
            return outcome
        if judge.kind == SearchKind.ERROR and not judge.fails(bad):
            self.notes.append(f"It is {good.name} that fails, and {bad.name} passes.")
            if not self.ends_tested:
                # This error is not the one that the user saw at the bad end.
                return Outcome.INCONCLUSIVE
        pair = narrow(setups, self._position)
        if self._is_late() and abs(setups.index(pair[0]) - setups.index(pair[1])) > 1:
            self.notes.append("The budget was spent before the search had ended.")
            return self._found([pair])
        if reason := self.why_no_change(pair):
            return self.inconclusive(reason)
        self._note_hidden_changes(pair, bad)
        return self._found([pair])

    def try_all(self, setups: Sequence[Setup]) -> Outcome:
        """Find every change, by comparing each setup with the next."""
        judge = self.judge
        for start in range(0, len(setups), BATCH):
            self._run(setups[start : start + BATCH])
        usable = [setup for setup in setups if not judge.why_untestable(setup)]
        if len(usable) < 2:
            return self._nothing_to_compare([setup for setup in setups if setup not in usable][:1])
        pairs, unsure = [], []
        for pair in pairwise(usable):
            changed = judge.neighbours_differ(*pair)
            reason = judge.why_unconfirmed(*pair) if changed else None
            if reason and judge.kind != SearchKind.TIME:
                return self.inconclusive(reason)
            if reason or changed is None:
                unsure.append(pair)
            elif changed:
                pairs.append(pair)
        if unsure:
            others = "; ".join(f"{first.name} and {second.name}" for first, second in unsure[1:])
            more = f" The same holds for {others}." * bool(others)
            self.notes.append(judge.why_undecided(*unsure[0]) + more)
        if pairs:
            return self._found(pairs)
        self.ends_tested &= (usable[0], usable[-1]) == (setups[0], setups[-1])
        if unsure:
            return Outcome.INCONCLUSIVE
        if len(usable) > 2 and judge.neighbours_differ(usable[0], usable[-1]):
            return self.inconclusive("The ends differ, but by steps that each count as the same.")
        if untested := [setup.name for setup in setups[1:-1] if setup not in usable]:
            self.notes.append(f"These could not be tested: {', '.join(untested)}.")
        return self._confirm_no_change((usable[0], usable[1]))

    def _run(self, setups: Sequence[Setup]) -> None:
        self.judge.trials.run(list(map(self.add, setups)), [self.judge.case])

    def _position(self, low: Setup, middle: Setup, high: Setup) -> float | None:
        return None if self._is_late() else self.judge.position(low, self.add(middle), high)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _found(self, pairs: list[SetupPair]) -> Outcome:
        self.pairs = pairs
        return Outcome.RANGE if any(map(self.between, pairs)) else Outcome.FOUND

    def _confirm_no_change(self, pair: SetupPair) -> Outcome:
        """Run the pair again, because a flaky case can give the same result twice by chance."""
        if reason := self.judge.why_unconfirmed(*pair):
            return self.inconclusive(reason)
        if all(map(self.judge.fails, self.tried.values())):
            self.notes.append("The case fails in every version that was tried.")
            self._note_missing_module(pair[0])
        if self.ends_tested:
            return Outcome.NO_CHANGE
        return self.inconclusive("No change was found, but an untested version may have one.")

    def _nothing_to_compare(self, setups: Sequence[Setup]) -> Outcome:
        for setup in setups:
            reason = first_line(self.judge.why_untestable(setup))
            self.notes.append(f"{setup.name} gave nothing to compare: {reason}")
        if any(map(self.judge.fails, setups)):
            self.notes.append("Choose ends where the case passes, or search with --on error.")
            self._note_missing_module(setups[0])
        return Outcome.INCONCLUSIVE

    def _note_hidden_changes(self, pair: SetupPair, bad: Setup) -> None:
        judge, (before, after) = self.judge, pair
        if judge.kind == SearchKind.OUTPUT and judge.differ(after, bad):
            self.notes.append(
                f"The output of {bad.name} differs from that of {after.name} too, so there "
                "are more changes. Add --all to find each one."
            )
        if all(map(judge.fails, pair)):
            self.notes.append(
                f"{before.name} fails too, with another error, which may hide this one: "
                f"{first_line(judge.trial(before).reason)}. If another package causes that "
                "error, pin it to an older release with --with."
            )
        tried = [name for name in self.between(pair) if name in self.tried]
        if others := [name for name in tried if judge.fails(self.tried[name])]:
            self.notes.append(f"Another error hides the result in {', '.join(others)}.")

    def _note_missing_module(self, setup: Setup) -> None:
        module = self.judge.trial(setup).missing_module
        if module and "." not in module:
            self.notes.append(f"Add the package that supplies {module} with --with.")
