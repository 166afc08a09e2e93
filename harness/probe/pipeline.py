"""A workload that passes each of a few inputs through a sequence of stages."""

from __future__ import annotations

import itertools
import math
import time
from typing import Any, Sequence

from .heap import SHIFTS, Heap
from .meter import Meter
from .outputs import Outputs
from .protocol import BlockTimes, Inspected, Warmed
from .usage import Peak
from .workload import Stage, Workload, layout

WARM_CALLS = 5
WARM_SECONDS = 1.0
# Faster calls are timed several at once, or the clocks would be most of what is measured.
SHORTEST_SECONDS = 3e-4
LAYOUT_SECONDS = 6e-4


class Pipeline(Workload):
    def __init__(self, inputs: Sequence[Any], stages: Sequence[Stage]) -> None:
        self._inputs = inputs
        self._stages = stages
        self._steps = list(enumerate(stage.apply for stage in stages))

    def inspect(self, outputs: Outputs) -> Inspected:
        for value in self._inputs:
            for stage in self._stages:
                value = stage.apply(value)
                if stage.levels:
                    outputs.add_pixels(stage.name, value, stage.levels, layout(value))
        # One peak for each call. A peak over several would include random fragmentation.
        peaks = []
        for item in self._inputs:
            peak = Peak()
            self._call(item)
            peaks.append(peak.read())
        known = sorted(size for size in peaks if size is not None)
        return {"peak_bytes": known[len(known) // 2] if known else None}

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        self._heap = Heap()
        self._seed = seed
        self._blocks = 0
        times: list[float] = []
        while len(times) < WARM_CALLS and sum(times) < WARM_SECONDS:
            self._heap.lay_out(len(times), 0)
            meter = Meter()
            with meter:
                start = time.perf_counter()
                self._call(self._inputs[len(times) % len(self._inputs)])
                times.append(time.perf_counter() - start)
        self._block_seconds = block_seconds
        self._each = math.inf
        self._size_block(min(times))
        seconds = self._each * len(self._inputs)
        serial = meter.serial
        return {"call_seconds": self._each, "pass_seconds": seconds, "serial": serial}

    def choose_warmup(self, fastest: float) -> None:
        """Only short calls need it. Cells of similar speed must decide alike, hence `fastest`."""
        short = self._block_seconds / 2 * min(2, len(self._inputs))
        self._spare_call = fastest < short and self._each < 2 * short

    def _size_block(self, each: float) -> None:
        """Size the block by the fastest calls so far: other cells run during the warm-up."""
        self._each = max(min(self._each, each), 1e-7)
        self._repeat = math.ceil(SHORTEST_SECONDS / self._each)
        # Whole passes over the inputs, so that every cell's block does the same mix of work.
        one_pass = (self._each * self._repeat + LAYOUT_SECONDS) * len(self._inputs)
        self._passes = max(1, round(self._block_seconds / one_pass))

    def block(self) -> BlockTimes:
        # The other cells have had the caches meanwhile, and our threads have been stopped.
        if self._spare_call:
            self._call(self._inputs[0])
        meter, clock = Meter(), time.perf_counter
        spent = [0.0] * len(self._steps)
        repeats = range(self._repeat)
        # Every cell has the same seeds, so what a layout costs them all alike leaves their ratios.
        # The next block has the same layouts, each at its other alignment.
        twins, side = divmod(self._blocks, len(SHIFTS))
        self._blocks += 1
        draws = list(itertools.product(range(self._passes), enumerate(self._inputs)))
        for lap, (place, item) in draws:
            seed = self._seed + twins * len(self._inputs) + place
            self._heap.lay_out(seed, SHIFTS[(side + lap + place) % len(SHIFTS)])
            with meter:
                mark = clock()
                for _ in repeats:
                    value = item
                    for index, apply in self._steps:
                        value = apply(value)
                        now = clock()
                        spent[index] += now - mark
                        mark = now
                value = None
        calls = self._repeat * len(draws)
        stages = {stage.name: seconds for stage, seconds in zip(self._stages, spent)}
        self._size_block(sum(spent) / calls)
        return meter.block(calls, stages)

    def _call(self, value: Any) -> Any:
        for _, apply in self._steps:
            value = apply(value)
        return value
