"""Loaders as people write them. Run in a cell, this prints what the probe finds for each."""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info

WAIT = 0.01


class Slow:
    def __len__(self):
        return 64

    def __getitem__(self, index):
        time.sleep(WAIT)
        return torch.rand(3, 8, 8), index


class Pictures(Slow):
    def __getitem__(self, index):
        return Image.new("RGB", (8 + index, 8)), super().__getitem__(index)[1]


class Stream(IterableDataset):
    def __init__(self, splits):
        self.splits = splits

    def __iter__(self):
        info = get_worker_info() if self.splits else None
        indices = range(info.id, 64, info.num_workers) if info else range(64)
        return map(Slow().__getitem__, indices)


def detection(samples):
    return tuple(zip(*samples))


def persistent():
    return DataLoader(Slow(), 4, num_workers=1, persistent_workers=True, prefetch_factor=16)


def spawned():
    return DataLoader(Slow(), 4, num_workers=1, multiprocessing_context="spawn")


def served():
    return DataLoader(Slow(), 4, num_workers=1, multiprocessing_context="forkserver")


def large():
    images = torch.randint(256, (256, 3, 224, 224), dtype=torch.uint8)
    return DataLoader(TensorDataset(images), 32, True, num_workers=2, collate_fn=as_floats)


def as_floats(samples):
    return torch.stack([image / 255 for (image,) in samples])


def generator(batch_size=4):
    for images, labels in DataLoader(Slow(), batch_size, num_workers=1):
        yield {"image": images, "label": labels}


def endless():
    loader = DataLoader(Slow(), 4, num_workers=1)
    while True:
        yield from loader


def begun():
    return iter(DataLoader(Slow(), 4, num_workers=1))


def peeks():
    loader = DataLoader(Slow(), 4, num_workers=1, collate_fn=detection)
    next(iter(loader))
    return loader


def dataset():
    return Pictures()


def stream():
    return Stream(splits=True)


def unsplit():
    return DataLoader(Stream(splits=False), 4)


def threads():
    with ThreadPoolExecutor(2) as pool:
        items = pool.map(Slow().__getitem__, range(64))
        yield from ([next(items) for _ in range(4)] for _ in range(16))


def empty():
    return DataLoader(TensorDataset(torch.zeros(3)), 4, drop_last=True)


def pair():
    return DataLoader(Slow()), DataLoader(Slow())


def forgets():
    DataLoader(Slow())


def needs(root):
    return root


def observe(name):
    from harness.probe.outputs.stages import Outputs
    from harness.probe.suites.loader import make

    os.chdir(tempfile.mkdtemp())
    params = {"path": __file__, "name": name, "span": 0.3, "kept_values": 1, "setting": [2]}
    workload = make({**params, "profile": True}, os.path.dirname(__file__))
    workload.warm(0, 0)
    time.sleep(0.3)  # Work that was left in flight would be done by now.
    block = workload.block()
    return {"rate": block["calls"] / block["wall"], **workload.inspect(Outputs())["loader"]}


if __name__ == "__main__":
    from harness.probe.protocol import wire

    for each in sys.argv[1:]:
        if not os.fork():
            print(json.dumps({"name": each, **wire.reply(observe, each)}), flush=True)
            os._exit(0)
        os.wait()
