"""Search a history for the commit that made a change. git chooses the commits to try."""

from collections.abc import Sequence
from itertools import pairwise

from harness.packages.git.repository import Repository
from harness.results.kinds import SearchOutcome as Outcome
from harness.search.base import Search
from harness.search.commits.sources import Sources, short
from harness.search.judges import Judge
from harness.search.notes import NoteKind, SearchNote
from harness.search.results import SearchKind
from harness.search.trials import Setup


class CommitWalk(Search):
    """One search. Commits that are built from the same files share a setup and its result."""

    def __init__(self, judge: Judge, repository: Repository, sources: Sources) -> None:
        super().__init__(judge)
        self._repository = repository
        self._sources = sources
        # Each commit that was looked at, and its setup unless its source could not be built.
        self.visited: dict[str, Setup | None] = {}
        # The commits around the change, and those that may have made it.
        self.pair: tuple[str, str] | None = None
        self.suspects: list[str] = []

    def visit(self, commit: str) -> Setup | None:
        if commit not in self.visited:
            setup = self._sources.setup(commit)
            self.visited[commit] = self.add(setup) if setup else None
        return self.visited[commit]

    def setup(self, commit: str) -> Setup:
        """Return the setup of a commit that is known to have one."""
        setup = self.visited[commit]
        assert setup
        return setup

    def find(self, first: str, second: str) -> Outcome:
        """Find the commit between two that the judge has seen to differ."""
        base = self._repository.merge_base(first, second)
        if base is None:
            return self.inconclusive(SearchNote(NoteKind.NO_COMMON_COMMIT))
        if base in (first, second):
            return self._walk(base, second if base == first else first)
        # The first end is on a branch. What the base is like tells which side has the change.
        commits = {"first": short(first), "second": short(second), "base": short(base)}
        position = self._position(first, base, second)
        if position is None:
            self.notes.append(SearchNote(NoteKind.BASE_UNTESTED, **commits))
            return self._walk(first, second)
        if position < 0.5:
            self.notes.append(SearchNote(NoteKind.BASE_LIKE_FIRST, **commits))
            return self._walk(base, second, like_start=first)
        if position == 0.5:
            self.notes.append(SearchNote(NoteKind.BASE_LIKE_NEITHER, **commits))
            return self._walk_past_backports(base, first, second)
        self.notes.append(SearchNote(NoteKind.BASE_LIKE_SECOND, **commits))
        return self._walk(base, first)

    def _walk_past_backports(self, base: str, branch: str, end: str) -> Outcome:
        """Search on after each commit that is found, as long as the branch has it too."""
        start = base
        while True:
            count = len(self.notes)
            outcome = self._walk(start, end, like_start=branch)
            if outcome != Outcome.FOUND:
                return outcome
            (start,) = self.suspects
            if not self._repository.is_backported(start, base, branch):
                return outcome
            self.pair, self.suspects = None, []
            del self.notes[count:]  # They are about a commit that is not the answer.
            self.notes.append(SearchNote(NoteKind.BACKPORTED, commit=short(start)))
            if not self.judge.differ(self.setup(start), self.setup(end)):
                note = SearchNote(NoteKind.CAUSE_ON_BRANCH, base=short(base), branch=short(branch))
                return self.inconclusive(note)

    def _walk(self, start: str, end: str, like_start: str | None = None) -> Outcome:
        """Find the first commit that is like `end`, among those that `start` lacks."""
        # Whether a setup has the change, by its name. None means that it cannot be tested.
        changed: dict[str, bool | None] = {self.setup(end).name: True}
        changed |= {self.setup(commit).name: False for commit in (start, like_start) if commit}

        def has_change(commit: str) -> bool | None:
            if (setup := self.visit(commit)) is None:
                return None
            if setup.name not in changed:
                position = self._position(low, commit, high)
                # An output that is like neither end may be an older one, on a branch that began
                # before the start. Or it is the good end's, if that has a backport of this commit.
                older = position == 0.5 and not self._descends(commit, start)
                if position == 0.5 and like_start and not older:
                    older = self._position(like_start, commit, high) == 0
                changed[setup.name] = None if position is None else position >= 0.5 and not older
            return changed[setup.name]

        low, high = start, end
        ruled_out = [start]
        skipped: set[str] = set()
        while commit := self._next(ruled_out, high, skipped):
            if (verdict := has_change(commit)) is None:
                skipped.add(commit)
            elif verdict:
                high = commit
            else:
                ruled_out.append(commit)
                if self._descends(commit, low):
                    low = commit
        left = self._repository.between(ruled_out, high, self._sources.paths)
        self.suspects = [*(commit for commit in left if commit != high), high]
        parents = self._repository.parents(high)
        if len(self.suspects) == 1 and parents:
            if verdict := has_change(parents[0]):
                return self.inconclusive(
                    SearchNote(NoteKind.CHANGE_COMES_AND_GOES, commit=short(high))
                )
            if verdict is not None:
                low = parents[0]
        return self._confirm(low, high, end)

    def _confirm(self, before: str, after: str, end: str) -> Outcome:
        pair = self.setup(before), self.setup(after)
        if reason := self.why_no_change(pair):
            self.suspects = []
            return self.inconclusive(reason)
        self.pair = before, after
        if self.judge.kind == SearchKind.OUTPUT and self.judge.differ(pair[1], self.setup(end)):
            note = SearchNote(
                NoteKind.LATER_COMMIT_CHANGES_OUTPUT, end=short(end), after=short(after)
            )
            self.notes.append(note)
        if len(self.suspects) > 1:
            return Outcome.RANGE
        if len(self._repository.parents(after)) > 1:
            self.notes.append(SearchNote(NoteKind.MERGE_IS_CAUSE))
        return Outcome.FOUND

    def _next(self, ruled_out: Sequence[str], high: str, skipped: set[str]) -> str | None:
        """Choose the next commit to try, or None if no commit that can be tested is left."""
        limits = ruled_out, high, self._sources.paths
        left = [commit for commit in self._repository.between(*limits) if commit != high]
        if skipped.issuperset(left):
            return None
        if (best := self._repository.midpoint(*limits)) in left and skipped.isdisjoint(left):
            return best
        # Commits that do not build come in runs. So halve the gap before or after them all, and
        # look between them last.
        marks = [-1, *(n for n, commit in enumerate(left) if commit in skipped), len(left)]
        gaps = [(start, end) for start, end in pairwise(marks) if end - start > 1]
        outer = [(start, end) for start, end in gaps if start == -1 or end == len(left)]
        start, end = max(outer or gaps, key=lambda gap: gap[1] - gap[0])
        return left[(start + end) // 2]

    def _position(self, low: str, commit: str, high: str) -> float | None:
        if (setup := self.visit(commit)) is None:
            return None
        ends = self.setup(low), self.setup(high)
        return ends.index(setup) if setup in ends else self.judge.position(ends[0], setup, ends[1])

    def _descends(self, commit: str, ancestor: str) -> bool:
        return self._repository.merge_base(commit, ancestor) == ancestor
