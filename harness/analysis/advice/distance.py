"""Rank the cells by how much they differ from the one that the user has.

The rank uses no timings, so it is the same in every run.
"""

from collections.abc import Mapping

from harness.matrix.axes import AXES, ENVIRONMENT, REQUIREMENTS, axes_of
from harness.results.run import Run

_LOADED = ("distribution", "pillow", "simd", "jpeg", "torch", "python")


class Distances:
    def __init__(self, run: Run, origin: str) -> None:
        # Order the axes by the cost of changing them. `AXES` has Python first, and variables last.
        cheapest, *rest = (name for name in reversed(AXES) if not AXES[name].leader)
        used = axes_of(*(cell.axes for cell in run.plan.cells))
        packages = [name for name, axis in used.items() if axis.pypi and name not in AXES]
        self._axes = [cheapest, *packages, *rest, REQUIREMENTS, ENVIRONMENT, "image"]
        self._values = {cell.id: self._choices(cell.axes) for cell in run.plan.cells}
        self._cells = {values: cell for cell, values in self._values.items()}
        self._origin = self._values[origin]
        self._moved = {
            cell: [n for n, value in enumerate(values) if value != self._origin[n]]
            for cell, values in self._values.items()
        }
        proofs = {cell: run.cell_outcome(cell).get("proof") or {} for cell in self._values}

        def distance(cell: str) -> tuple[int, list[int], int]:
            unlike = sum(proofs[cell].get(key) != proofs[origin].get(key) for key in _LOADED)
            return len(self._moved[cell]), self._moved[cell][::-1], unlike

        # Prefer fewer axes, then cheaper axes, then similar libraries, then the matrix's order.
        self.rank = {cell: n for n, cell in enumerate(sorted(self._values, key=distance))}

    def one_axis_back(self, cell: str) -> list[str]:
        """Return the cells that undo one of this cell's changes. The matrix may lack some."""
        values = self._values[cell]
        found = []
        for axis in self._moved[cell]:
            undone = (*values[:axis], self._origin[axis], *values[axis + 1 :])
            if undone in self._cells:
                found.append(self._cells[undone])
        return found

    def leads_to(self, cell: str, goal: str) -> bool:
        """Tell whether `goal` has each change that `cell` has."""
        return all(self._values[cell][n] == self._values[goal][n] for n in self._moved[cell])

    def _choices(self, axes: Mapping[str, str]) -> tuple[tuple[str, ...], ...]:
        """Return each axis's value with its details, as Pillow-SIMD with its instruction set."""
        return tuple(
            (axes.get(name, ""), *(axes.get(a.name, "") for a in AXES.values() if a.leader == name))
            for name in self._axes
        )
