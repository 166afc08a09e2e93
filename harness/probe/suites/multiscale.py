"""Time the multi-scale batch sampler in a real DataLoader."""

from __future__ import annotations

import itertools
import math
import multiprocessing
import os
import random
import time
from typing import Any, Callable, TypedDict

from ..heap import SHIFTS, Heap
from ..meter import Meter
from ..outputs import Outputs
from ..protocol import BlockTimes, Failure, Inspected, Warmed
from ..usage import Peak
from ..workload import Workload, layout, require

SIZES = range(320, 609, 32)
BILINEAR = 2
# Long enough that no epoch ends, and restarts the workers, while blocks are timed.
TIMED_ITEMS = 20_000
DROPPED_BLOCKS = 2
# The heap layout changes inside the timed part here. That adds about 1% to every cell.
ITEMS_PER_LAYOUT = 10


class Params(TypedDict):
    batch_size: int
    workers: int
    fixed: bool


def make(params: Params, folder: str) -> Workload:
    require("torch").set_num_threads(1)
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    return Loader(paths, params["batch_size"], params["workers"], params["fixed"])


class Images:
    """A dataset whose items are `[index, size]`."""

    def __init__(self, paths: list[str], length: int) -> None:
        self._paths = paths
        self._length = length
        self._open = require("PIL.Image").open
        self._to_tensor = require("torchvision.transforms.functional").pil_to_tensor
        self.before_item: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, item: list[int]) -> tuple[Any, int, int]:
        index, size = item
        self.before_item()
        image = self._open(self._paths[index % len(self._paths)]).convert("RGB")
        return self._to_tensor(image.resize((size, size), BILINEAR)), index, size


class Loader(Workload):
    def __init__(self, paths: list[str], batch_size: int, workers: int, fixed: bool) -> None:
        self._paths = paths
        self._batch_size = batch_size
        self._workers = workers
        self._fixed = fixed
        self._batches_per_block = workers or 2

    def loader(self, images: Images) -> Any:
        """Make the DataLoader. Fixed seeds give every cell the same images at the same sizes."""
        from ...multiscale import BatchSampler

        order = random.Random(0).sample(range(len(images)), len(images))
        sizes = () if self._fixed else (1, SIZES)
        return require("torch.utils.data").DataLoader(
            images,
            batch_sampler=BatchSampler(order, self._batch_size, False, *sizes),
            num_workers=self._workers,
            multiprocessing_context="fork" if self._workers else None,
        )

    def inspect(self, outputs: Outputs) -> Inspected:
        # One batch of each size, the last of them short.
        length = len(SIZES) * self._batch_size - (self._batch_size > 1)
        loader = self.loader(Images(self._paths, length))
        peak, peaks = Peak(), []
        seen, sizes = [], []
        samples: list[tuple[Any, str | None]] = []
        for pixels, indices, asked in loader:
            sizes.append(check_batch(pixels, asked.tolist()))
            seen += indices.tolist()
            if len(samples) < 3:
                samples.append((pixels[0].clone(), layout(pixels)))
            if len(sizes) == len(SIZES) // 2 or len(seen) == length:
                peaks.append(peak.read(_helpers()) or 0)
        check_epoch(seen, length)
        for image, memory_layout in samples:
            outputs.add_pixels("batch", image, (1.0, 0.0), memory_layout)
        outputs.add_value("batch", {"sizes": sizes, "indices": seen})
        return {"peak_bytes": max(peaks) or None}

    def run_pass(self) -> None:
        # The iterator is kept, so that its workers are still there to be looked at.
        self._batches = iter(
            self.loader(Images(self._paths, self._batch_size * max(1, self._workers)))
        )
        next(self._batches)

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        images = Images(
            self._paths, max(TIMED_ITEMS, 8 * self._batches_per_block * self._batch_size)
        )
        heap, items = Heap(), itertools.count()

        self._begun = begun = multiprocessing.get_context("fork").Value("q", 0)

        def lay_out_now_and_then() -> None:
            with begun.get_lock():
                begun.value += 1
            number, place = divmod(next(items), ITEMS_PER_LAYOUT)
            if not place:
                heap.lay_out(seed + number // len(SHIFTS), SHIFTS[number % len(SHIFTS)])

        images.before_item = lay_out_now_and_then
        self._batches = iter(self.loader(images))
        # The timed blocks cover whole cycles of the sizes, so their rate is that of a long epoch.
        cycle, batches = len(SIZES), self._batches_per_block
        next(self._batches)
        start, skipped = time.perf_counter(), (-DROPPED_BLOCKS * batches - 1) % cycle or cycle
        for _ in range(skipped):
            next(self._batches)
        self._counted = self._begun.value
        return {
            "call_seconds": (time.perf_counter() - start) / skipped * batches,
            "inputs": 1,
            "cycle": cycle // math.gcd(cycle, batches),
            "dropped_blocks": DROPPED_BLOCKS,
            "serial": not self._workers,
            "helpers": _helpers(),
        }

    def block(self) -> BlockTimes:
        # Workers run ahead by whole batches, so it is the items that they began that are counted.
        meter, before = Meter(), self._counted
        with meter:
            for _ in range(self._batches_per_block):
                pixels, _, asked = next(self._batches)
                check_batch(pixels, asked.tolist())
        self._counted = max(self._begun.value, before + 1)
        serial = meter.serial and not self._workers
        return {**meter.block(self._counted - before, {}), "serial": serial, "summed": True}


def _helpers() -> list[int]:
    return [process.pid for process in multiprocessing.active_children() if process.pid]


def check_batch(pixels: Any, asked: list[int]) -> int:
    if {*asked, *pixels.shape[-2:]} != {asked[0]}:
        raise Failure(f"a batch has more than one size: {asked} gave {tuple(pixels.shape)}")
    return asked[0]


def check_epoch(seen: list[int], length: int) -> None:
    if sorted(seen) != list(range(length)):
        raise Failure(f"an epoch of {length} items did not have each index once: {sorted(seen)}")
