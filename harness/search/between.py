"""The cells between two cells, and which axes can move on their own."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from packaging.version import Version

from harness.matrix.axes import AXES, BUNDLED, NONE, split
from harness.matrix.cells import Cell
from harness.matrix.floating import is_floating


@dataclass(frozen=True)
class Control:
    """One more cell to try, and what it shows if it is like the first cell or like the second."""

    cell: Cell
    like_first: str
    like_second: str


class Between:
    def __init__(self, first: Cell, second: Cell) -> None:
        self._cells = cells = (first, second)
        # An axis that has no choice of its own in these two cells moves with its leader.
        self._leaders: dict[str, str] = {}
        if any(cell.simd == NONE for cell in cells):
            self._leaders["simd"] = "pillow"
        matched = all(cell.jpeg_headers == cell.jpeg for cell in cells)
        if matched or any(cell.jpeg == BUNDLED for cell in cells):
            self._leaders["jpeg_headers"] = "jpeg"
        self._differing = [axis for axis in AXES if first.axes[axis] != second.axes[axis]]
        self.axes = [axis for axis in self._differing if axis not in self._leaders]

    def cell(self, moved: Collection[str]) -> Cell:
        """The first cell with the second's values on these axes, whether or not it can exist."""
        source = {axis: self._cells[self._leaders.get(axis, axis) in moved] for axis in AXES}
        axes = {axis: cell.axes[axis] for axis, cell in source.items()}
        return Cell.of(axes, source["env"].variables, self._cells[0].base_image)

    def others(self, blamed: Collection[str]) -> list[str]:
        """The axes that differ, less these and their followers."""
        return [axis for axis in self._differing if self._leaders.get(axis, axis) not in blamed]

    def controls(self, blamed: Collection[str]) -> Iterator[Control]:
        first, second = self._cells
        if "pillow" in blamed and (first.simd == NONE) != (second.simd == NONE):
            yield from self._plain_pillow()
        if "jpeg" in blamed and second.jpeg_headers != second.jpeg:
            library, headers = (
                text.replace("==", " ") for text in (second.jpeg, second.jpeg_headers)
            )
            yield Control(
                replace(second, jpeg_headers=second.jpeg),
                f"Compiled with its own headers, {library} makes no difference. The cause is that "
                f"Pillow loads it after being compiled with the headers of {headers}.",
                f"Compiled with its own headers, {library} makes the same difference.",
            )

    def _plain_pillow(self) -> Iterator[Control]:
        """Plain Pillow, at the release that the fork was made from."""
        fork_is_second = self._cells[1].simd != NONE
        fork = self._cells[fork_is_second]
        version = split(fork.pillow)[1]
        if is_floating(version) or version.startswith("@"):
            return
        release = Version(version).base_version
        plain = replace(fork, pillow=f"pillow=={release}", simd=NONE)
        meanings = [
            f"Plain Pillow {release} differs from Pillow-SIMD {version}: the fork is the cause.",
            f"Plain Pillow {release} behaves as Pillow-SIMD {version} does, so the release is the "
            "cause and the fork is not. `imgmatrix bisect pillow` finds which release.",
        ]
        yield Control(plain, *(meanings if fork_is_second else reversed(meanings)))
