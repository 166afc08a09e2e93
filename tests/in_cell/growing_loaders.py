"""Loaders that grow, and loaders that only seem to. This prints what is found for each."""

import collections
import functools
import json
import mmap
import os
import random
import sys
import tempfile

import torch
from torch.utils.data import DataLoader, IterableDataset

from harness.probe.audit.memory import find_growth
from harness.probe.loaders import hooks
from harness.probe.loaders.source import BatchSource

SAMPLES, PIECE = 320, 150_000
kept = []


class Calls:
    def __init__(self, function, length=SAMPLES):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.function(index)
        return index


def loader(function, workers=1, **options):
    return DataLoader(Calls(function), 16, shuffle=True, num_workers=workers, **options)


def piece(index):
    return bytes([index % 256]) * PIECE


def keep(index):
    kept.append(piece(index))


def leak():
    return loader(keep)


def leak_without_workers():
    return loader(keep, workers=0)


def copy_on_write():
    rows = [[[i + 0.5, k + 0.5] for k in range(1600)] for i in range(SAMPLES)]
    return loader(lambda index: sum(map(sum, rows[index])))


def arrays():
    rows = torch.ones(SAMPLES, PIECE // 4)
    return loader(lambda index: rows[index].sum())


def varied_sizes():
    last = {}
    return loader(lambda index: last.update(image=b"x" * random.choice([1, 10, 40]) * PIECE))


def mapped_file():
    with tempfile.TemporaryFile() as file:
        file.truncate(SAMPLES * PIECE)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return loader(lambda index: mapped[index * PIECE : (index + 1) * PIECE])


def cache_with_a_limit():
    return loader(functools.lru_cache(maxsize=2 * SAMPLES)(piece))


class Cache:
    def __init__(self):
        self.items, self.max_items = collections.OrderedDict(), 2 * SAMPLES

    def __call__(self, index):
        self.items[index] = piece(index)
        if len(self.items) > self.max_items:
            self.items.popitem(last=False)


def cache_by_hand():
    return loader(Cache())


def cache_that_fills_once():
    return loader(functools.lru_cache(maxsize=None)(piece), workers=0)


class Shuffled(IterableDataset):
    """As webdataset's shuffle, it takes two samples for each that it gives, until it is full."""

    def __iter__(self):
        buffer = []
        for index in range(SAMPLES):
            buffer += [piece(index), piece(index + 1)]
            yield len(buffer.pop(random.randrange(len(buffer))))


def shuffle_buffer():
    return DataLoader(Shuffled(), 16, num_workers=1)


if __name__ == "__main__":
    hooks.install(sys.modules["torch.utils.data.dataloader"])
    for name in sys.argv[1:]:
        if not (pid := os.fork()):
            found = find_growth(BatchSource(name, globals()[name]), SAMPLES, None)
            print(json.dumps([name, found.evidence]), flush=True)
            os._exit(0)
        os.waitpid(pid, 0)  # In a container, it also inherits orphans.
