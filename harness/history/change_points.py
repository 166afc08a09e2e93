"""Find the change points in nightly runs, and tie each to what moved in the lock."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NotRequired, TypedDict

from harness.analysis.changes import Side, find_changes
from harness.analysis.fields import Move
from harness.analysis.moves import moves
from harness.analysis.steps import StepCandidates, find_steps
from harness.history.summaries import Night
from harness.results.kinds import ChangeKind, Status, Verdict
from harness.results.summary import Reading
from harness.suites import same_work

FORMAT = 1
# A machine's own speed varies this much between nights, which a single run cannot measure.
TIME_ERROR = 0.1

Point = tuple[int, Reading]  # The number of a night, and its result.


class CellMove(Move):
    cell: str


class ChangePoint(TypedDict):
    kind: ChangeKind
    cell: str
    against: str
    case: str
    run: str
    created: str
    nights: list[int]
    factor: float | None
    measure: Literal["ratio", "time", "upgrade"] | None
    moved: list[CellMove]


class HistoryDocument(TypedDict):
    format: int
    runs: int
    first: str
    last: str
    threshold: float
    cpus: list[str]
    series: int
    changes: list[ChangePoint]
    html: NotRequired[str]


@dataclass
class Series:
    """One case in one cell. It has ratios to the reference cell, or in that cell itself, times."""

    is_ratio: bool
    # Points are comparable only within a segment: one CPU or machine, and one fingerprint.
    segments: dict[tuple[str, str], list[Point]] = field(default_factory=dict)
    changes: list[ChangePoint] = field(default_factory=list)

    @property
    def last(self) -> Reading:
        return max((points[-1] for points in self.segments.values()), key=lambda p: p[0])[1]

    def value(self, reading: Reading) -> float | None:
        return reading.ratio if self.is_ratio else reading.seconds

    def add_change(self, change: ChangePoint) -> None:
        """Add a change once, although each kind of CPU sees it on its own next night."""
        start, end = change["nights"]
        alike = (known["nights"] for known in self.changes if known["kind"] == change["kind"])
        if not any(start < other_end and other_start < end for other_start, other_end in alike):
            self.changes.append(change)


class History:
    def __init__(self, nights: Sequence[Night], threshold: float | None = None) -> None:
        self.nights = nights
        self.threshold = threshold or nights[-1].threshold
        self.series: dict[tuple[str, str, str], Series] = {}
        for number, (night, work) in enumerate(zip(nights, _work(nights), strict=True)):
            for reading in night.results:
                is_ratio, key = reading.cell != reading.against, _key(night, reading)
                series = self.series.get(key) or self.series.setdefault(key, Series(is_ratio))
                segment = night.cpu if is_ratio else night.machine, work[reading.case]
                series.segments.setdefault(segment, []).append((number, reading))
        self._add_steps()
        for series in self.series.values():
            self._add_status_and_output(series)
        self._add_upgrades()

    @property
    def changes(self) -> list[ChangePoint]:
        found = (change for series in self.series.values() for change in series.changes)
        return sorted(found, key=lambda change: change["created"])

    def document(self) -> HistoryDocument:
        return {
            "format": FORMAT,
            "runs": len(self.nights),
            "first": self.nights[0].created,
            "last": self.nights[-1].created,
            "threshold": self.threshold,
            "cpus": list(dict.fromkeys(night.cpu for night in self.nights)),
            "series": len(self.series),
            "changes": self.changes,
        }

    def _add_steps(self) -> None:
        timed = [
            (series, points, [False, *(self._has_moved(*two) for two in pairwise(points))])
            for series in self.series.values()
            for segment in series.segments.values()
            if (points := [point for point in segment if series.value(point[1])])
        ]
        candidates = StepCandidates(
            sum(len(m) for _, _, m in timed), sum(sum(m) for _, _, m in timed)
        )
        for series, points, moved in timed:
            values = [math.log(series.value(reading) or 1) for _, reading in points]
            errors = [_error(reading) if series.is_ratio else TIME_ERROR for _, reading in points]
            for step in find_steps(values, errors, moved, self.threshold, candidates):
                # Noise can put a step one night off.
                near = (n for n in (step.index, step.index - 1, step.index + 1) if moved[n])
                index, factor = next(near, step.index), math.exp(step.after - step.before)
                verdict = Verdict.SLOWER if factor > 1 else Verdict.FASTER
                if series.is_ratio or moved[index]:
                    for change in self._between(points[index - 1], points[index], verdict):
                        change["measure"] = "ratio" if series.is_ratio else "time"
                        series.add_change(change | {"factor": factor})

    def _add_status_and_output(self, series: Series) -> None:
        for points in series.segments.values():
            ran = [point for point in points if point[1].status in (Status.OK, Status.FAILED)]
            known = [point for point in ran if point[1].output_changed is not None]
            pairs = [(a, b, False) for a, b in pairwise(ran) if a[1].status != b[1].status]
            # A summary tells only whether the output differs from that of the reference cell.
            pairs += [
                (a, b, True)
                for a, b in pairwise(known)
                if a[1].output_changed != b[1].output_changed
            ]
            for before, after, output_changed in pairs:
                for change in self._between(before, after, None, output_changed):
                    series.add_change(change)

    def _add_upgrades(self) -> None:
        """Add what was measured against a former self. That needs no further nights."""
        # While a gate stays red, each night measures the same move again.
        seen = set()
        for number, night in enumerate(self.nights):
            rows = {(r.cell, r.case): r for r in night.results} if night.upgrade else {}
            for reading in night.upgrade:
                key = _key(night, rows[reading.cell, reading.case])
                packages = moves(night.formers[reading.against], night.cells[reading.cell])
                moved: list[CellMove] = [{**move, "cell": reading.cell} for move in packages]
                found = find_changes(Side(), Side(), reading.verdict, reading.output_changed)
                for kind in found.kinds():
                    if (key, kind, str(packages)) not in seen:
                        seen.add((key, kind, str(packages)))
                        change = self._change(kind, number - 1, (number, reading), moved)
                        if kind != ChangeKind.OUTPUT:
                            change |= {"factor": reading.ratio, "measure": "upgrade"}
                        self.series[key].add_change(change)

    def _has_moved(self, before: Point, after: Point) -> bool:
        old, new = (self.nights[number].cells for number, _ in (before, after))
        return (
            old[before[1].cell] is not new[after[1].cell]
            or old[before[1].against] is not new[after[1].against]
        )

    def _between(
        self, before: Point, after: Point, verdict: Verdict | None, output_changed: bool = False
    ) -> Iterator[ChangePoint]:
        """Yield the changes, with what moved in the cell and in its reference cell."""
        old, new = (self.nights[number].cells for number, _ in (before, after))
        ids = dict.fromkeys(zip(before[1][:2], after[1][:2], strict=True))
        moved: list[CellMove] = [{**m, "cell": b} for a, b in ids for m in moves(old[a], new[b])]
        found = find_changes(Side(before[1].status), Side(after[1].status), verdict, output_changed)
        return (self._change(kind, before[0], after, moved) for kind in found.kinds())

    def _change(
        self, kind: ChangeKind, before: int, after: Point, moved: list[CellMove]
    ) -> ChangePoint:
        number, reading = after
        return {
            "kind": kind,
            "cell": reading.cell,
            "against": reading.against,
            "case": reading.case,
            "run": str(self.nights[number].folder),
            "created": self.nights[number].created,
            "nights": [before, number],
            "factor": None,
            "measure": None,
            "moved": moved,
        }


def _key(night: Night, reading: Reading) -> tuple[str, str, str]:
    return night.first_ids[reading.cell], night.first_ids[reading.against], reading.case


def _work(nights: Sequence[Night]) -> Iterator[dict[str, str]]:
    """Yield each night's fingerprints, spelled as the night before if the work is the same."""
    last: dict[str, str] = {}
    names: dict[tuple[str, str], str] = {}
    for night in nights:
        for case, now in night.fingerprints.items():
            same = case in last and same_work(last[case], now)
            names.setdefault((case, now), names[case, last[case]] if same else now)
        last |= night.fingerprints
        yield {case: names[case, now] for case, now in night.fingerprints.items()}


def _error(reading: Reading) -> float | None:
    """Estimate the error of the log ratio. With few rounds this is too large, which is safe."""
    low, high = reading.ratio_low, reading.ratio_high
    return math.log(high / low) / 4 if low and high else None
