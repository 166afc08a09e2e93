"""Say what is wrong with a loader, with plain torch and none of imgmatrix.

It runs in the loaders' environment. It reads two whole epochs in one process with no workers, and
two with the workers and ranks, and compares them. data.py says how it knows each image.

    python truth.py loaders/streams.py:not_split DATA --ranks 1
"""

import argparse
import gc
import importlib
import itertools
import json
import multiprocessing
import os
import pickle
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from data import label_of  # type: ignore[import-untyped, import-not-found, unused-ignore]

EPOCHS = 2
# An epoch that is longer is taken to have no end.
MOST_STEPS = 150
GROWTH_BYTES = 40e6
NO_WORKERS = {"num_workers": 0, "prefetch_factor": None, "persistent_workers": False}


@dataclass
class Epoch:
    """What one rank was given."""

    batches: list[tuple[int, ...]] = field(default_factory=list)
    draws: list[int] = field(default_factory=list)
    wrong: int = 0
    growth: int = 0
    error: str = ""

    @property
    def numbers(self) -> list[int]:
        return [number for batch in self.batches for number in batch]


def samples_of(batch: Any) -> Iterator[tuple[Any, int]]:
    images, labels = (batch["image"], batch["label"]) if isinstance(batch, dict) else batch[:2]
    for image, label in zip(images, labels, strict=True):
        pixels = (image * 255).round().byte() if image.is_floating_point() else image
        yield pixels.numpy(), int(label)


def private_bytes() -> int:
    """Return the memory of the largest worker, or of this process if it has none."""
    sizes = []
    for pid in [child.pid for child in multiprocessing.active_children()] or [os.getpid()]:
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except OSError:
            continue
        sizes += [int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_Dirty")]
    return max(sizes, default=0)


def read_epoch(loader: Any) -> Epoch:
    epoch, sizes = Epoch(), []
    try:
        for step, batch in enumerate(itertools.islice(loader, MOST_STEPS)):
            numbers = []
            for (_, green, blue), label in samples_of(batch):
                numbers.append(int(blue[0, 0]))
                epoch.draws.append(hash(green.tobytes()))
                if blue.min() != blue.max() or label != label_of(numbers[-1]):
                    epoch.wrong += 1
            epoch.batches.append(tuple(numbers))
            if step % 20 == 10:
                sizes.append(private_bytes())
    except Exception as error:
        epoch.error = repr(error)
    epoch.growth = max(sizes) - sizes[0] if sizes else 0
    return epoch


def run_rank(
    make: Callable[[], Any], setting: dict[str, Any], rank: int, ranks: int, folder: str
) -> None:
    torch.set_num_threads(1)
    torch.seed()
    if ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks))
        store = f"file://{folder}/store"
        torch.distributed.init_process_group("gloo", store, rank=rank, world_size=ranks)
    loader = make()
    inner = [each for each in gc.get_objects() if torch.utils.data.DataLoader in type(each).__mro__]
    for each in inner:
        vars(each).update(setting)
        if each.num_workers and each.prefetch_factor is None:
            each.prefetch_factor = 2
    parts = [part for each in inner for part in (each.sampler, each.batch_sampler, each.dataset)]
    epochs = []
    for number in range(EPOCHS):
        for part in (loader, *parts):
            if hasattr(part, "set_epoch"):
                part.set_epoch(number)
        epochs.append(read_epoch(loader))
    Path(folder, str(rank)).write_bytes(pickle.dumps(epochs))


def run(make: Callable[[], Any], setting: dict[str, Any], ranks: int) -> list[list[Epoch]]:
    """Return the epochs of each rank."""
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            fork.Process(target=run_rank, args=(make, setting, rank, ranks, folder))
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(ranks)]


def sample_faults(alone: Epoch, ranks: list[Epoch], drawn: bool, slack: int) -> Iterator[str]:
    """Compare one epoch of all the ranks with that of one process."""
    expected = Counter(alone.numbers)
    given = Counter(number for epoch in ranks for number in epoch.numbers)
    endless = len(alone.batches) == MOST_STEPS
    if len({len(epoch.batches) for epoch in ranks}) > 1:
        yield "uneven-ranks"
    if not endless and abs(given.total() - expected.total()) > slack:
        yield "epoch-length"
    if drawn or endless:
        # Chance repeats a sample, but it does not repeat most whole batches.
        batches = [batch for epoch in ranks for batch in epoch.batches]
        if len(set(batches)) <= len(batches) / 2:
            yield "repeated-samples"
        return
    if (given - expected).total() > slack:
        yield "repeated-samples"
    if (expected - given).total() > slack:
        yield "lost-samples"


def variety(epochs: list[Epoch]) -> float:
    draws = [draw for epoch in epochs for draw in epoch.draws]
    return len(set(draws)) / max(1, len(draws))


def faults(alone: list[Epoch], ranks: list[list[Epoch]], drawn: bool, slack: int) -> Iterator[str]:
    epochs = [epoch for rank in ranks for epoch in rank]
    if any(epoch.error for epoch in epochs):
        yield "error"
        return
    if any(epoch.wrong for epoch in epochs):
        yield "wrong-samples"
        return
    if any(epoch.growth > GROWTH_BYTES for epoch in epochs):
        yield "memory-growth"
    for number in range(EPOCHS):
        yield from sample_faults(alone[number], [rank[number] for rank in ranks], drawn, slack)
    # The data is stored in the order of its numbers.
    shuffled = alone[0].numbers != sorted(alone[0].numbers)
    for first, second in ranks:
        if shuffled and first.batches == second.batches:
            yield "repeated-order"
        if len(set(first.draws)) > 1 and first.draws == second.draws:
            yield "repeated-draws"
        if variety([first, second]) < 0.6 * variety(alone):
            yield "repeated-draws"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", help="FILE:NAME")
    parser.add_argument("data")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--setting", type=json.loads, default={}, help="DataLoader's arguments.")
    parser.add_argument("--drawn", action="store_true", help="It samples with replacement.")
    parser.add_argument("--slack", type=int, default=0, help="Samples that it may drop or pad.")
    options = parser.parse_args()
    path, name = options.loader.split(":")
    sys.path.insert(0, str(Path(path).parent.resolve()))
    function = getattr(importlib.import_module(Path(path).stem), name)

    def make() -> Any:
        return function(options.data)

    (alone,) = run(make, NO_WORKERS, 1)
    ranks = run(make, options.setting, options.ranks)
    for error in {epoch.error for rank in ranks for epoch in rank if epoch.error}:
        print(error[-200:], file=sys.stderr)
    print(json.dumps(sorted(set(faults(alone, ranks, options.drawn, options.slack)))))


if __name__ == "__main__":
    main()
