"""Loaders whose workers grow. In a cell, `growing.py NAME` prints a worker's memory twice.

The first figure is predicted from a tenth of an epoch. The second is read from the kernel at the
end of an ordinary epoch. The samples are tiny, since decoding would only add time.
"""

import gc
import itertools
import json
import multiprocessing
import os
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

WORKERS = 2
kept: list[Any] = []


class Rows:
    def __init__(self, rows: Any, read: Callable[[Any], object]) -> None:
        self.rows, self.read = rows, read

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> int:
        self.read(self.rows[index])
        return index


def loader(rows: Any, read: Callable[[Any], object], shuffle: bool = True) -> Any:
    return DataLoader(Rows(rows, read), 64, shuffle, num_workers=WORKERS)


def annotations(count: int, boxes: int) -> list[dict[str, Any]]:
    return [
        {"file": f"{i}.jpg", "boxes": [[i + 0.1, k + 0.2, k + 3.3, k + 4.4] for k in range(boxes)]}
        for i in range(count)
    ]


def read_boxes(row: dict[str, Any]) -> object:
    return sum(map(sum, row["boxes"]))


def boxes() -> Any:
    return loader(annotations(100_000, 12), read_boxes)


def boxes_in_order() -> Any:
    return loader(annotations(100_000, 12), read_boxes, shuffle=False)


def few_large_rows() -> Any:
    rows = annotations(10_000, 120)
    random.shuffle(rows)
    return loader(rows, read_boxes)


def unread_polygons() -> Any:
    """Most of each row is never read, as COCO's polygons in training for boxes."""
    rows = [
        {"boxes": [[i + 0.5] * 4], "polygon": [i + k / 7 for k in range(60)]}
        for i in range(100_000)
    ]
    return loader(rows, read_boxes)


def paths() -> Any:
    """The index of an ImageFolder of ImageNet's size."""
    rows = [(f"/data/imagenet/train/n{i % 1000:08}/{i:012}.JPEG", i % 1000) for i in range(10**6)]
    return loader(rows, lambda row: row[0].lower())


def collected() -> Any:
    """The garbage collector goes through all objects of each worker."""
    made = boxes()
    made.worker_init_fn = lambda _: gc.collect()
    return made


def leak() -> Any:
    return loader(range(20_000), lambda _: kept.append(os.urandom(30_000)))


def leak_and_boxes() -> Any:
    return loader(annotations(50_000, 12), lambda row: kept.append(b"x" * 8000 + str(row).encode()))


def predicted(made: Any) -> float:
    from harness.probe.audit.memory import growth, readings

    with tempfile.TemporaryDirectory() as folder, readings.watching_workers(folder):
        # The workers are ahead by two batches each.
        for _ in itertools.islice(made, len(made) // 10 - 2 * WORKERS):
            pass
        found = growth.judge(readings.stored(folder)[1], len(made.dataset), WORKERS)
    return found.evidence[0]["figures"]["end_bytes"] if found.evidence else 0


def true(made: Any) -> float:
    for number, _ in enumerate(made, 1):
        if number == len(made) - 1:
            worker = multiprocessing.active_children()[0]
            rollup = Path(f"/proc/{worker.pid}/smaps_rollup").read_text()
    return 1024 * int(rollup.partition("Private_Dirty:")[2].split()[0])


if __name__ == "__main__":
    one = globals()[sys.argv[1]]()
    at_end = true(one)
    print(json.dumps([predicted(one), at_end]))
