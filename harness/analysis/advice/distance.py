"""Tell how far each cell is from the one that the user has. No time enters, so noise cannot."""

from collections.abc import Mapping

from harness.matrix.axes import AXES, REQUIREMENTS, axes_of
from harness.results.run import Run

_LOADED = ("distribution", "pillow", "simd", "jpeg", "torch", "python")


class Distances:
    def __init__(self, run: Run, origin: str) -> None:
        # Cheapest first: variables come last in `AXES`, and Python first.
        cheapest, *rest = (name for name in reversed(AXES) if not AXES[name].leader)
        packages = [
            n
            for n, a in axes_of(*(c.axes for c in run.plan.cells)).items()
            if a.pypi and n not in AXES
        ]
        self._axes = [cheapest, *packages, *rest, REQUIREMENTS, "image"]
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

        # The fewest axes, the cheapest axes, the most similar libraries, the order of the matrix.
        self.rank = {cell: n for n, cell in enumerate(sorted(self._values, key=distance))}

    def one_axis_back(self, cell: str) -> list[str]:
        """Return the cells that undo one of this cell's moves. The matrix may lack some."""
        values = self._values[cell]
        undone = ((*values[:n], self._origin[n], *values[n + 1 :]) for n in self._moved[cell])
        return [self._cells[each] for each in undone if each in self._cells]

    def leads_to(self, cell: str, goal: str) -> bool:
        """Tell whether `goal` keeps each move of `cell`."""
        return all(self._values[cell][n] == self._values[goal][n] for n in self._moved[cell])

    def _choices(self, axes: Mapping[str, str]) -> tuple[tuple[str, ...], ...]:
        """Return each axis's value with its details, as Pillow-SIMD with its instruction set."""
        return tuple(
            (axes.get(name, ""), *(axes.get(a.name, "") for a in AXES.values() if a.leader == name))
            for name in self._axes
        )
