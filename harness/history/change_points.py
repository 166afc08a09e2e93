"""The change points in a row of nights, each tied to what moved in the lock."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from harness.analysis.document.fields import Row
from harness.analysis.moves import moves
from harness.analysis.steps import Chances, find_steps
from harness.analysis.verdicts import FASTER, SLOWER
from harness.history.summaries import Night, Reading
from harness.results.run import FAILED, OK

FORMAT = 1
# A machine's own speed wanders this much, which no run can see from within.
TIME_ERROR = 0.1

Point = tuple[int, Reading]


@dataclass
class Series:
    """One case in one cell. It has ratios to another cell, or for that cell itself, times."""

    is_ratio: bool
    # By what they may be compared within: a CPU or a machine, and one state of the case.
    spells: dict[tuple[str, str], list[Point]] = field(default_factory=dict)
    changes: list[Row] = field(default_factory=list)

    @property
    def last(self) -> Reading:
        return max((points[-1] for points in self.spells.values()), key=lambda point: point[0])[1]

    def value(self, reading: Reading) -> float | None:
        return reading.ratio if self.is_ratio else reading.seconds


class History:
    def __init__(self, nights: Sequence[Night], threshold: float | None = None) -> None:
        self.nights = nights
        self.threshold = threshold or nights[-1].threshold
        self.series: dict[tuple[str, str, str], Series] = {}
        for number, night in enumerate(nights):
            for reading in night.results:
                is_ratio = reading.cell != reading.against
                key = self._key(night, reading)
                series = self.series.get(key) or self.series.setdefault(key, Series(is_ratio))
                spell = night.cpu if is_ratio else night.machine, night.fingerprints[reading.case]
                series.spells.setdefault(spell, []).append((number, reading))
        self._find_changes()

    @property
    def changes(self) -> list[Row]:
        found = (change for series in self.series.values() for change in series.changes)
        return sorted(found, key=lambda change: change["created"])

    def document(self) -> Row:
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

    def _key(self, night: Night, reading: Reading) -> tuple[str, str, str]:
        return night.lineage[reading.cell], night.lineage[reading.against], reading.case

    def _find_changes(self) -> None:
        timed = [
            (series, points, [False, *(self._has_moved(*two) for two in pairwise(points))])
            for series in self.series.values()
            for spell in series.spells.values()
            if (points := [point for point in spell if series.value(point[1])])
        ]
        chances = Chances(sum(len(m) for _, _, m in timed), sum(sum(m) for _, _, m in timed))
        for series, points, moved in timed:
            for change in self._steps(series, points, moved, chances):
                _add(series, change)
        for series in self.series.values():
            for change in self._flips(series):
                _add(series, change)
        self._add_upgrades()

    def _steps(
        self, series: Series, points: Sequence[Point], moved: list[bool], chances: Chances
    ) -> Iterator[Row]:
        values = [math.log(series.value(reading) or 1) for _, reading in points]
        errors = [reading.error if series.is_ratio else TIME_ERROR for _, reading in points]
        for step in find_steps(values, errors, moved, self.threshold, chances):
            # Noise can put a step one night off.
            near = (n for n in (step.index, step.index - 1, step.index + 1) if moved[n])
            index = next(near, step.index)
            if series.is_ratio or moved[index]:
                factor = math.exp(step.after - step.before)
                yield self._change(
                    SLOWER if factor > 1 else FASTER, *points[index - 1 : index + 1]
                ) | {
                    "factor": factor,
                    "measure": "ratio" if series.is_ratio else "time",
                }

    def _flips(self, series: Series) -> Iterator[Row]:
        for points in series.spells.values():
            ran = [point for point in points if point[1].status in (OK, FAILED)]
            for before, after in pairwise(ran):
                if before[1].status != after[1].status:
                    yield self._change(
                        "mended" if after[1].status == OK else "error", before, after
                    )
            known = [point for point in ran if point[1].output_changed is not None]
            for before, after in pairwise(known):
                if before[1].output_changed != after[1].output_changed:
                    yield self._change("output", before, after)

    def _add_upgrades(self) -> None:
        """A move that was measured against the former self needs no further nights.

        While a gate stays red, each night measures the same move again.
        """
        told = set()
        for number, night in enumerate(self.nights):
            rows = {(r.cell, r.case): r for r in night.results} if night.upgrade else {}
            for reading in night.upgrade:
                kinds = [reading.verdict] * (reading.verdict in (FASTER, SLOWER))
                kinds += ["output"] * bool(reading.output_changed)
                moved = moves(night.formers[reading.against], night.cells[reading.cell])
                series = self.series[self._key(night, rows[reading.cell, reading.case])]
                for kind in kinds:
                    if (story := (id(series), kind, str(moved))) not in told:
                        told.add(story)
                        change = self._row(str(kind), number - 1, number, reading)
                        change["moved"] = [{**move, "cell": reading.cell} for move in moved]
                        if kind != "output":
                            change |= {"factor": reading.ratio, "measure": "upgrade"}
                        _add(series, change)

    def _has_moved(self, before: Point, after: Point) -> bool:
        old, new = (self.nights[number].cells for number, _ in (before, after))
        return (
            old[before[1].cell] is not new[after[1].cell]
            or old[before[1].against] is not new[after[1].against]
        )

    def _change(self, kind: str, before: Point, after: Point) -> Row:
        """What moved in the cell, and in the cell that it is compared with."""
        old, new = (self.nights[number].cells for number, _ in (before, after))
        ids = dict.fromkeys(zip(before[1][:2], after[1][:2], strict=True))
        moved = [{**move, "cell": b} for a, b in ids for move in moves(old[a], new[b])]
        return self._row(kind, before[0], after[0], after[1]) | {"moved": moved}

    def _row(self, kind: str, before: int, after: int, reading: Reading) -> Row:
        night = self.nights[after]
        return {
            "kind": kind,
            "cell": reading.cell,
            "against": reading.against,
            "case": reading.case,
            "run": str(night.folder),
            "created": night.created,
            "nights": [before, after],
            "factor": None,
            "measure": None,
        }


def _add(series: Series, change: Row) -> None:
    """Each kind of CPU sees the same change on its own next night."""
    start, end = change["nights"]
    alike = (known["nights"] for known in series.changes if known["kind"] == change["kind"])
    if not any(start < other_end and other_start < end for other_start, other_end in alike):
        series.changes.append(change)
