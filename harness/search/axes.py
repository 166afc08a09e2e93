"""Find the axes behind a difference between two cells, by building the cells between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from harness.environment.floating import is_floating
from harness.matrix.axes import NONE, REQUIREMENTS, axes_of, split, tied_axes
from harness.matrix.cells import Cell
from harness.results.kinds import SearchOutcome as Outcome
from harness.results.kinds import Status
from harness.search.algorithms import NEAR, Axes, blame
from harness.search.base import Search
from harness.search.judges import JUDGES, Judge, can_be_timed, time_differs
from harness.search.notes import NoteKind, SearchNote
from harness.search.results import Change, SearchKind
from harness.search.trials import Setup, SetupPair
from harness.suites import Case


@dataclass(frozen=True)
class Control:
    """One more cell to try, with a note for each of its two possible results."""

    cell: Cell
    like_first: SearchNote
    like_second: SearchNote


class CellsBetween:
    """The cells that take some axes from one cell, and the rest from the other."""

    def __init__(self, first: Cell, second: Cell) -> None:
        self._cells = (first, second)
        self._leaders = tied_axes(first.axes, second.axes)
        known = axes_of(first.axes, second.axes)
        self._values = [{n: c.axes.get(n, a.unset) for n, a in known.items()} for c in self._cells]
        self._differing = [n for n in known if self._values[0][n] != self._values[1][n]]
        self.axes = [axis for axis in self._differing if axis not in self._leaders]

    def cell(self, moved: Collection[str]) -> Cell:
        """Return the first cell with the second's values on these axes. It may be impossible."""
        side = {axis: self._side(axis, moved) for axis in self._values[0]}
        values = {axis: self._values[n][axis] for axis, n in side.items() if axis != REQUIREMENTS}
        start = self._cells[side.get(REQUIREMENTS, 0)]
        return start.with_values(values, self._cells[side["env"]].variables)

    def _side(self, axis: str, moved: Collection[str]) -> int:
        """Return the index of the cell that gives this axis. A tied axis follows its leader."""
        return 1 if self._leaders.get(axis, axis) in moved else 0

    def others(self, blamed: Collection[str]) -> list[str]:
        """List the axes that differ, except these and the axes that are tied to them."""
        return [axis for axis in self._differing if self._leaders.get(axis, axis) not in blamed]

    def controls(self, blamed: Collection[str]) -> Iterator[Control]:
        first, second = self._cells
        if "pillow" in blamed and (first.simd == NONE) != (second.simd == NONE):
            yield from self._plain_pillow()
        if "jpeg" in blamed and second.jpeg_headers != second.jpeg:
            library, headers = (v.replace("==", " ") for v in (second.jpeg, second.jpeg_headers))
            yield Control(
                second.with_values({"jpeg_headers": second.jpeg}),
                like_first=SearchNote(NoteKind.HEADERS_ARE_CAUSE, library=library, headers=headers),
                like_second=SearchNote(NoteKind.LIBRARY_IS_CAUSE, library=library),
            )

    def _plain_pillow(self) -> Iterator[Control]:
        """Try plain Pillow, at the release that the fork was made from."""
        fork_is_second = self._cells[1].simd != NONE
        fork = self._cells[1] if fork_is_second else self._cells[0]
        version = split(fork.pillow)[1]
        if is_floating(version) or version.startswith("@"):
            return
        release = Version(version).base_version
        plain = fork.with_values({"pillow": f"pillow=={release}"})
        fork_is_cause = SearchNote(NoteKind.FORK_IS_CAUSE, release=release, fork=version)
        release_is_cause = SearchNote(NoteKind.RELEASE_IS_CAUSE, release=release, fork=version)
        if fork_is_second:
            yield Control(plain, like_first=fork_is_cause, like_second=release_is_cause)
        else:
            yield Control(plain, like_first=release_is_cause, like_second=fork_is_cause)


class AxisSearch(Search):
    """One search. Call `find_difference`, and then `find_axes` if that gave no outcome."""

    def __init__(self, judge: Judge, ends: SetupPair) -> None:
        super().__init__(judge)
        self._trials = judge.trials
        self._ends = self.add(ends[0]), self.add(ends[1])
        self.blamed: list[str] = []
        self.cleared: list[str] = []
        self.changes: list[Change] = []
        self.steps: list[SetupPair] = []

    def find_difference(self, cases: Sequence[Case], on: SearchKind | None) -> Outcome | None:
        """Choose a case that differs, and its judge. Return an outcome only if there is none."""
        self._trials.run(self._ends, cases)
        compared: list[Judge] = []
        undecided: Judge | None = None
        kinds = [on] if on else [SearchKind.ERROR, SearchKind.OUTPUT, SearchKind.TIME]
        for kind in kinds:
            usable = filter(can_be_timed, cases) if kind == SearchKind.TIME else cases
            judges = [JUDGES[kind](self._trials, case) for case in usable]
            judges = [judge for judge in judges if not any(map(judge.why_untestable, self._ends))]
            judges = [judge for judge in judges if not judge.has_nothing(*self._ends)]
            compared += judges[:1]
            if kind == SearchKind.TIME and len(judges) > 1:
                judges, all_same = self._most_changed(judges)
                if not all_same and not undecided:
                    undecided = compared[-1]
            for judge in judges:
                self.judge = judge
                differ = judge.differ(*self._ends)
                self.notes += judge.notes(*self._ends)
                if differ:
                    return None
                if differ is None and not undecided:
                    undecided = judge
        if not compared:
            return self.inconclusive(SearchNote(NoteKind.NO_CASE_TO_COMPARE))
        if undecided:
            self.judge = undecided
            return self.inconclusive(undecided.why_undecided(*self._ends))
        self.judge = compared[0]
        if self.judge.kind != SearchKind.TIME and (
            reason := self.judge.why_unconfirmed(*self._ends)
        ):
            return self.inconclusive(reason)
        self.notes.append(
            SearchNote(NoteKind.COMPARED_BY, names=[judge.kind for judge in compared])
        )
        return Outcome.NO_CHANGE

    def _most_changed(self, judges: list[Judge]) -> tuple[list[Judge], bool]:
        """Return the judge whose time differs most, if any does, and whether all are the same."""
        timed = self._trials.time(self._ends, [judge.case for judge in judges])
        sizes = {
            case: abs(timing.estimate.log_ratio)
            for case, timing in timed.items()
            if timing.estimate and time_differs(timing.verdict.word)
        }
        largest = max(sizes, key=sizes.__getitem__, default=None)
        same = [timing for timing in timed.values() if time_differs(timing.verdict.word) is False]
        return [judge for judge in judges if judge.case.id == largest], len(same) == len(judges)

    def find_axes(self) -> Outcome:
        judge = self.judge
        first, second = self._ends
        # The search looks for the cause of an error, so it starts from the cell that passes.
        if judge.fails(first) and judge.trial(second).status == Status.OK:
            first, second = self._ends = second, first
        between = CellsBetween(first.cell, second.cell)
        found = blame(between.axes, lambda moved: self._position(between.cell(moved)))
        steps = [(self._add(between.cell(a)), self._add(between.cell(b))) for a, b in found.steps]
        for step in steps:
            if reason := self.why_no_change(step):
                return self.inconclusive(reason)
        self.steps = steps
        self.changes = [judge.change(*step) for step in steps]
        self.blamed = [
            axis for axis in axes_of(first.cell.axes, second.cell.axes) if axis in found.axes
        ]
        self.cleared = between.others(found.axes)
        if not found.exact:
            self.notes.append(SearchNote(NoteKind.AXES_NOT_SEPARABLE))
            return Outcome.RANGE
        if len(found.axes) > 1:
            kind = NoteKind.EACH_AXIS_ALONE if found.separately else NoteKind.ALL_AXES_TOGETHER
            self.notes.append(SearchNote(kind))
        self._run_controls(found.axes, *steps[0])
        return Outcome.FOUND

    def _run_controls(self, axes: Axes, before: Setup, after: Setup) -> None:
        """Separate two causes on one axis: a fork and its release, or a library and its headers."""
        for control in CellsBetween(before.cell, after.cell).controls(axes):
            place = self._position(control.cell)
            if place is not None and not NEAR < place < 1 - NEAR:
                self.notes.append(control.like_second if place > NEAR else control.like_first)

    def _add(self, cell: Cell) -> Setup:
        return self.add(Setup(cell.id, cell, self._ends[0].requirements))

    def _position(self, cell: Cell) -> float | None:
        first, second = self._ends
        if cell in (first.cell, second.cell):
            return 1 if cell == second.cell else 0
        return self.judge.position(first, self._add(cell), second)
