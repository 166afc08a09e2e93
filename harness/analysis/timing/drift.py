"""Divide the machine's changing speed out of each block.

One turn of many cells lasts a second, and a shared machine changes speed within that. The blocks
just before and after a block, whichever cells they belong to, tell how fast it was just then.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.analysis.timing.ratios import choose_clock
from harness.analysis.timing.trimming import trimmed
from harness.results.blocks import Blocks, BlockSeries
from harness.results.run import ResultKey, Run

# Log times of one call, with a row for each cell and a column for each turn.
LogTimes = NDArray[np.float64]

# How many blocks on each side tell the machine's speed during a block.
NEIGHBOURS = 2
REFINEMENTS = 8
# Two cells already take their turns next to each other.
FEWEST_PAIRS = 3


class _TurnGroup(NamedTuple):
    """Names the series that took their turns together."""

    family: str
    clock: str
    # The round, and the group of cells in it.
    place: tuple[int, int]


def steady_blocks(run: Run) -> dict[ResultKey, Blocks]:
    """Return the blocks without drift. A loader's are unchanged, since only their sum counts."""
    steady = {pair: dict(blocks) for pair, blocks in run.blocks.items()}
    for group, pairs in _turn_groups(run).items():
        all_series = [steady[pair][group.place] for pair in pairs]
        if len(all_series) < FEWEST_PAIRS or _was_interrupted(all_series):
            continue
        rows = _steady_times(all_series, group.clock).tolist()
        for pair, series, times in zip(pairs, all_series, rows, strict=True):
            corrected = copy.copy(series)
            corrected.steady = group.clock, times
            steady[pair][group.place] = corrected
    return steady


def _turn_groups(run: Run) -> dict[_TurnGroup, list[ResultKey]]:
    groups: dict[_TurnGroup, list[ResultKey]] = defaultdict(list)
    for case in run.plan.cases:
        cells = run.cells_with(case.id, formers=True)
        pairs = [(cell, case.id) for cell in cells if run.blocks.get((cell, case.id))]
        clock = choose_clock(run.blocks[pair] for pair in pairs)
        for pair in pairs:
            for place, series in run.blocks[pair].items():
                if not series.summed:
                    groups[_TurnGroup(case.family or case.id, clock, place)].append(pair)
    return groups


def _was_interrupted(all_series: Sequence[BlockSeries]) -> bool:
    """Tell whether some cell missed the last turn, or the last pass over the inputs stopped."""
    lengths = {len(series) for series in all_series}
    return len(lengths) > 1 or min(lengths) % all_series[0].parts != 0


def _steady_times(all_series: Sequence[BlockSeries], clock: str) -> LogTimes:
    """Return the times without drift. Fit the cells' levels and the drift in turn."""

    def table(column: str) -> NDArray[np.float64]:
        return np.array([series.column(column) for series in all_series])

    times = np.log(np.maximum(table(clock), 1e-9) / table("calls"))
    run_order = np.argsort(table("order").ravel())
    drift = np.zeros(times.shape)
    for _ in range(REFINEMENTS):
        levels = _levels(times - drift, all_series[0].parts)
        drift = _local_medians(times - levels, run_order)
    # Keep the machine's usual speed, and take out only how it varied.
    steady: LogTimes = times - (drift - np.median(drift))
    return steady


def _levels(times: LogTimes, parts: int) -> LogTimes:
    """Return each block's usual time: the trimmed mean of its cell, on its part of the inputs."""
    cells, turns = times.shape
    passes = turns // parts
    cut = trimmed(passes)
    ranked = np.sort(times.reshape(cells, passes, parts), axis=1)
    by_part = ranked[:, cut : passes - cut].mean(axis=1)
    return np.tile(by_part, passes)


def _local_medians(residuals: LogTimes, run_order: NDArray[np.intp]) -> LogTimes:
    """Return for each block the median of itself and the blocks that ran just before and after."""
    as_run = np.pad(residuals.ravel()[run_order], NEIGHBOURS, mode="reflect")
    windows = sliding_window_view(as_run, 2 * NEIGHBOURS + 1)
    medians = np.zeros(residuals.size)
    medians[run_order] = np.sort(windows)[:, NEIGHBOURS]
    return medians.reshape(residuals.shape)
