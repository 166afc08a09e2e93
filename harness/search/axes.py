"""Make the cells between two cells: each takes some axes from one and the rest from the other."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from packaging.version import Version

from harness.environment.floating import is_floating
from harness.matrix.axes import NONE, REQUIREMENTS, axes_of, split, tied_axes
from harness.matrix.cells import Cell


@dataclass(frozen=True)
class Control:
    """One more cell to try, with a note for each of its two possible results."""

    cell: Cell
    like_first: str
    like_second: str


class CellsBetween:
    def __init__(self, first: Cell, second: Cell) -> None:
        self._cells = (first, second)
        self._leaders = tied_axes(first.axes, second.axes)
        known = axes_of(first.axes, second.axes)
        self._values = [{n: c.axes.get(n, a.unset) for n, a in known.items()} for c in self._cells]
        self._differing = [n for n in known if self._values[0][n] != self._values[1][n]]
        self.axes = [axis for axis in self._differing if axis not in self._leaders]

    def cell(self, moved: Collection[str]) -> Cell:
        """Return the first cell with the second's values on these axes. It may be impossible."""
        side = {axis: self._leaders.get(axis, axis) in moved for axis in self._values[0]}
        values = {axis: self._values[n][axis] for axis, n in side.items() if axis != REQUIREMENTS}
        start = self._cells[side.get(REQUIREMENTS, False)]
        return start.with_values(values, self._cells[side["env"]].variables)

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
                f"Compiled with its own headers, {library} makes no difference. The cause is that "
                f"Pillow loads it after being compiled with the headers of {headers}.",
                f"Compiled with its own headers, {library} makes the same difference.",
            )

    def _plain_pillow(self) -> Iterator[Control]:
        """Try plain Pillow, at the release that the fork was made from."""
        fork_is_second = self._cells[1].simd != NONE
        fork = self._cells[fork_is_second]
        version = split(fork.pillow)[1]
        if is_floating(version) or version.startswith("@"):
            return
        release = Version(version).base_version
        plain = fork.with_values({"pillow": f"pillow=={release}"})
        meanings = [
            f"Plain Pillow {release} differs from Pillow-SIMD {version}: the fork is the cause.",
            f"Plain Pillow {release} behaves as Pillow-SIMD {version} does, so the release is the "
            "cause and the fork is not. `imgmatrix bisect pillow` finds which release.",
        ]
        yield Control(plain, *(meanings if fork_is_second else reversed(meanings)))
