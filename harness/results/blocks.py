"""Keep a run's blocks as columns. A large run has half a million, too many to keep as events."""

import math
from array import array

from harness.results.events import BlockEvent

_COLUMNS = {name: n for n, name in enumerate(("turn", "order", "calls", "wall", "cpu", "faults"))}


class BlockSeries:
    """The blocks of one case in one cell, in one round and group."""

    __slots__ = (
        "_rows",
        "_stages",
        "own",
        "parts",
        "serial",
        "slow_seconds",
        "stage_names",
        "steady",
        "summed",
    )

    def __init__(self) -> None:
        self._rows = array("d")
        self._stages = array("f")
        self.stage_names: tuple[str, ...] = ()
        # A turn works on part `turn % parts` of the inputs.
        self.parts = 1
        # For a case with one input, the time of a call in each block: see `BlockTimes.own`.
        self.own = array("d")
        # The time of slow calls that the columns leave out: see `BlockTimes.slow_seconds`.
        self.slow_seconds = 0.0
        # How many blocks ran on one thread and never waited.
        self.serial = 0
        # A loader's work spills from one block into the next, so only its sums have a meaning.
        self.summed = False
        # A clock, and its log times with the machine's drift divided out.
        self.steady: tuple[str, list[float]] | None = None

    def add(self, block: BlockEvent, order: int) -> None:
        """Add a block. `order` is its position among all the blocks of the run."""
        if not self._rows:
            self.stage_names, self.summed = tuple(block.get("stages", ())), "summed" in block
            self.parts = block.get("parts", 1)
        if "own" in block:
            self.own.append(max(block["own"], 1e-9) / block["calls"])
        if "slow_seconds" in block:
            self.slow_seconds += block["slow_seconds"]
        used = block["calls"], block["wall"], block["cpu"], block["faults"]
        # `fromlist` is much faster than `extend`.
        self._rows.fromlist([block["turn"], order, *used])
        self.serial += block["serial"]
        if self.stage_names:
            self._stages.fromlist([*block["stages"].values()])

    def __len__(self) -> int:
        return len(self._rows) // len(_COLUMNS)

    def column(self, name: str) -> "array[float]":
        return self._rows[_COLUMNS[name] :: len(_COLUMNS)]

    def stage_seconds(self) -> list["array[float]"]:
        """Return a column for each of `stage_names`."""
        count = len(self.stage_names)
        return [self._stages[place::count] for place in range(count)]

    def log_times(self, clock: str) -> list[float]:
        """Return the log of the time of one call, for each block."""
        if self.steady and self.steady[0] == clock:
            return self.steady[1]
        totals = zip(self.column(clock), self.column("calls"), strict=True)
        return [math.log((seconds if seconds > 0 else 1e-9) / calls) for seconds, calls in totals]


# By round and group. Within those, blocks with the same turn were measured side by side.
Blocks = dict[tuple[int, int], BlockSeries]


def rounds_of(blocks: Blocks) -> set[int]:
    return {number for number, _ in blocks}
