"""Divide the machine's changing speed out of each block.

One turn of many cells lasts a second, and a shared machine changes speed within that. The blocks
just before and after a block, whichever cells they belong to, tell how fast it was just then.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.analysis.timing.ratios import choose_clock
from harness.analysis.timing.trimming import trimmed
from harness.results.blocks import Blocks, BlockSeries
from harness.results.run import ResultKey, Run

NEIGHBOURS = 2
REFINEMENTS = 8
# Two cells already take their turns next to each other.
FEWEST_PAIRS = 3


def steady_blocks(run: Run) -> dict[ResultKey, Blocks]:
    """Return the blocks without drift. A loader's are unchanged, since only their sum counts."""
    steady = {pair: dict(blocks) for pair, blocks in run.blocks.items()}
    together: dict[tuple[str, str, tuple[int, int]], list[ResultKey]] = defaultdict(list)
    for case in run.plan.cases:
        cells = run.cells_with(case.id, formers=True)
        pairs = [(cell, case.id) for cell in cells if steady.get((cell, case.id))]
        clock = choose_clock(steady[pair] for pair in pairs)
        for pair in pairs:
            for place, series in steady[pair].items():
                if not series.summed:
                    together[case.family or case.id, clock, place].append(pair)
    for (_, clock, place), pairs in together.items():
        all_series = [steady[pair][place] for pair in pairs]
        # An interrupted series has a last turn that not every cell took.
        lengths = {len(series) for series in all_series}
        whole = len(lengths) == 1 and min(lengths) % all_series[0].parts == 0
        if whole and len(all_series) >= FEWEST_PAIRS:
            for pair, times in zip(pairs, _steady_times(all_series, clock).tolist(), strict=True):
                steady[pair][place] = copy.copy(steady[pair][place])
                steady[pair][place].steady = clock, times
    return steady


def _steady_times(all_series: Sequence[BlockSeries], clock: str) -> NDArray[np.float64]:
    """Return log times with a row for each cell. Fit the cells' levels and the drift in turn."""
    seconds = np.array([series.column(clock) for series in all_series])
    calls, orders = (np.array([s.column(name) for s in all_series]) for name in ("calls", "order"))
    times, order = np.log(np.maximum(seconds, 1e-9) / calls), np.argsort(orders.ravel())
    drift = np.zeros(times.size)
    # Each cell has a level for each part of the inputs.
    parts = all_series[0].parts
    by_part = len(times), times.shape[1] // parts, parts
    cut = trimmed(by_part[1])
    for _ in range(REFINEMENTS):
        ranked = np.sort((times.ravel() - drift).reshape(by_part), axis=1)
        levels = ranked[:, cut : by_part[1] - cut].mean(axis=1, keepdims=True)
        residuals = np.pad(
            (times.reshape(by_part) - levels).ravel()[order], NEIGHBOURS, mode="reflect"
        )
        drift[order] = np.sort(sliding_window_view(residuals, 2 * NEIGHBOURS + 1))[:, NEIGHBOURS]
    steady: NDArray[np.float64] = times - (drift - np.median(drift)).reshape(times.shape)
    return steady
