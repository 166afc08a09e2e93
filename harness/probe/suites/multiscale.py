"""Time the multi-scale batch sampler in a real DataLoader."""

from __future__ import annotations

import os
import random
from typing import Any, Callable, TypedDict

from ..catalog.libraries import require
from ..outputs.stages import Outputs
from ..protocol.cases import Inspected
from ..protocol.failures import Failure
from ..timing.batches import Batches, helpers
from ..timing.usage import Peak
from ..timing.workload import Workload, layout

SIZES = range(320, 609, 32)
BILINEAR = 2


class MultiscaleParams(TypedDict):
    batch_size: int
    workers: int
    fixed: bool


def make(params: MultiscaleParams, folder: str) -> Workload:
    require("torch").set_num_threads(1)
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    return Loader(paths, params["batch_size"], params["workers"], params["fixed"])


class SizedImages:
    """A dataset whose items are `[index, size]`."""

    def __init__(self, paths: list[str], length: int, before_item: Callable[[], None]) -> None:
        self._paths = paths
        self._length = length
        self._open = require("PIL.Image").open
        self._to_tensor = require("torchvision.transforms.functional").pil_to_tensor
        self._before_item = before_item

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, item: list[int]) -> tuple[Any, int, int]:
        index, size = item
        self._before_item()
        image = self._open(self._paths[index % len(self._paths)]).convert("RGB")
        return self._to_tensor(image.resize((size, size), BILINEAR)), index, size


class Loader(Batches):
    def __init__(self, paths: list[str], batch_size: int, workers: int, fixed: bool) -> None:
        super().__init__(batch_size, workers, cycle=len(SIZES))
        self._paths = paths
        self._fixed = fixed

    def loader(self, length: int, before_item: Callable[[], None] = lambda: None) -> Any:
        """Make the DataLoader. Fixed seeds give every cell the same images at the same sizes."""
        from ...multiscale import BatchSampler

        order = random.Random(0).sample(range(length), length)
        sizes = () if self._fixed else (1, SIZES)
        return require("torch.utils.data").DataLoader(
            SizedImages(self._paths, length, before_item),
            batch_sampler=BatchSampler(order, self._batch_size, False, *sizes),
            num_workers=self._workers,
            multiprocessing_context="fork" if self._workers else None,
        )

    def inspect(self, outputs: Outputs) -> Inspected:
        # One batch of each size, the last of them short.
        length = len(SIZES) * self._batch_size
        if self._batch_size > 1:
            length -= 1
        loader = self.loader(length)
        peak, peaks = Peak(), []
        seen, sizes = [], []
        samples: list[tuple[Any, str | None]] = []
        for pixels, indices, asked in loader:
            sizes.append(check_batch(pixels, asked.tolist()))
            seen += indices.tolist()
            if len(samples) < 3:
                samples.append((pixels[0].clone(), layout(pixels)))
            if len(sizes) == len(SIZES) // 2 or len(seen) == length:
                peaks.append(peak.read(helpers()) or 0)
        check_epoch(seen, length)
        for image, memory_layout in samples:
            outputs.add_pixels("batch", image, (1.0, 0.0), memory_layout)
        outputs.add_value("batch", {"sizes": sizes, "indices": seen})
        return {"peak_bytes": max(peaks) or None}

    def check(self, batch: Any) -> None:
        check_batch(batch[0], batch[2].tolist())


def check_batch(pixels: Any, asked: list[int]) -> int:
    if {*asked, *pixels.shape[-2:]} != {asked[0]}:
        raise Failure(f"a batch has more than one size: {asked} gave {tuple(pixels.shape)}")
    return asked[0]


def check_epoch(seen: list[int], length: int) -> None:
    if sorted(seen) != list(range(length)):
        raise Failure(f"an epoch of {length} items did not have each index once: {sorted(seen)}")
