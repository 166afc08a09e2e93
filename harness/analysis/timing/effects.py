"""Estimate the effect of each axis, from the pairs of cells that differ in nothing else."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.analysis.timing.contrasts import Contrast, Contrasts
from harness.matrix.axes import AXES, Axis, Form, axes_of
from harness.matrix.cells import is_taken_as_is
from harness.results.kinds import Status
from harness.results.plan import PlannedCell
from harness.results.run import ResultKey, Run


class AxisChange(NamedTuple):
    axis: str
    value: str
    against: str


@dataclass(frozen=True)
class AxisEffect:
    change: AxisChange
    case: str
    pairs: list[tuple[ResultKey, ResultKey]]
    contrast: Contrast


def effects(run: Run, contrasts: Contrasts) -> list[AxisEffect]:
    cells = [cell for cell in run.plan.cells if run.cell_status(cell.id).status == Status.OK]
    changes = matched_cells(cells, run.plan.baseline)
    cases = [case.id for case in run.plan.cases]
    pairs = {
        (change, case): [
            ((own, case), (other, case))
            for own, other in matched
            if (own, case) in contrasts.timed and (other, case) in contrasts.timed
        ]
        for change, matched in changes.items()
        for case in cases
    }
    found = contrasts.judge([{(c, case): pairs[c, case] for c in changes} for case in cases])
    return [AxisEffect(*key, pairs[key], found[key]) for key in pairs if key in found]


def matched_cells(
    cells: Sequence[PlannedCell], baseline: str
) -> dict[AxisChange, list[tuple[str, str]]]:
    """Pair each value of an axis with the baseline's, or else with the first that there is."""
    built = (cell for cell in cells if not is_taken_as_is(cell.axes))
    ordered = sorted(built, key=lambda cell: cell.id != baseline)
    changes: dict[AxisChange, list[tuple[str, str]]] = defaultdict(list)
    known = axes_of(*(cell.axes for cell in ordered))
    for axis in known:
        rank: dict[str, int] = {}
        groups: dict[tuple[str, ...], list[PlannedCell]] = defaultdict(list)
        for cell in ordered:
            rank.setdefault(_value(cell.axes, axis), len(rank))
            groups[_held(cell.axes, axis, known)].append(cell)
        for group in groups.values():
            ranks = [rank[_value(cell.axes, axis)] for cell in group]
            base = group[ranks.index(min(ranks))]
            for cell in group:
                if cell.axes.get(axis) != base.axes.get(axis):
                    change = AxisChange(axis, _value(cell.axes, axis), _value(base.axes, axis))
                    changes[change].append((cell.id, base.id))
    return changes


def _value(axes: Mapping[str, str], axis: str) -> str:
    """Return an axis's value with its variants, as in `pillow-simd==9.5.0 (avx2)`."""
    variants = (axes[a.name] for a in _variants(axis) if axes.get(a.name, a.unset) != a.unset)
    return axes.get(axis, "none") + "".join(f" ({variant})" for variant in variants)


def _variants(axis: str) -> list[Axis]:
    """Return the axes that are part of this choice, as the SIMD level is of Pillow-SIMD."""
    return [other for other in AXES.values() if other.leader == axis and other.form is Form.WORD]


def _held(axes: Mapping[str, str], axis: str, known: Mapping[str, Axis]) -> tuple[str, ...]:
    """Return the values of the other axes, which two matched cells must share.

    An axis that only copies its leader, as the JPEG headers copy the library, counts as blank.
    """
    free = {axis, *(variant.name for variant in _variants(axis))}
    return tuple(
        "" if axes.get(name) == axes.get(other.leader) else axes.get(name, "")
        for name, other in known.items()
        if name not in free
    )
