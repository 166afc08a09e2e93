"""A training script whose first argument chooses what it does before and while it trains."""

import atexit
import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset

HABITS = set(sys.argv[1].split(",")) if len(sys.argv) > 1 else set()


def note(text):
    with open("events.txt", "a") as stream:
        stream.write(f"{text}\n")


class Pictures(Dataset):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        # So many values make torch use OpenMP's threads.
        return torch.rand(3, 8, 8) + torch.zeros(1 << 16).sum(), index


class Rebatched(IterableDataset):
    """Reads a loader and changes its batches, as WebLoader does."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        for images, labels in self.loader:
            yield images[:3], labels[:3]


class Forever:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


class KeepsItsWorkers(DataLoader):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        vars(self)["batch_sampler"] = Forever(self.batch_sampler)
        self.iterator = super().__iter__()

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        return (next(self.iterator) for _ in range(len(self)))


def make_training_loader():
    data, options = Pictures(64), {"batch_size": 4, "num_workers": 1}
    if "spawn" in HABITS:
        options["multiprocessing_context"] = "spawn"
    if distributed.is_initialized():
        options["sampler"] = DistributedSampler(data)
    else:
        options["shuffle"] = "unshuffled" not in HABITS
    kind = KeepsItsWorkers if "endless" in HABITS else DataLoader
    return kind(data, **options)  # training


def train(rank=None):
    if rank is not None:
        address = Path("rendezvous").absolute().as_uri()
        distributed.init_process_group("gloo", address, rank=rank, world_size=2)
    elif "RANK" in os.environ:
        distributed.init_process_group("gloo")
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if "mean" in HABITS:
        sum(images.mean() for images, _ in DataLoader(Pictures(12), 4, shuffle=True))
    loader = make_training_loader()
    validation = DataLoader(Pictures(8), 2)  # validation
    torch.zeros(1 << 20).sum()
    if distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
    if "evaluates" in HABITS:
        next(iter(validation))
        with torch.no_grad():
            list(validation)
        if "unshuffled" not in HABITS:
            list(validation)
        torch.save(model.state_dict(), "best.pt")
    batches = Rebatched(loader) if "rebatched" in HABITS else loader
    if "own-batches" in HABITS:
        batches = [(torch.rand(4, 8), 0)]
    for epoch in range(0 if "no-epochs" in HABITS else 100):
        if distributed.is_initialized() and "forgets" not in HABITS:
            loader.sampler.set_epoch(epoch)
        for step, (images, _) in enumerate(batches, 1):
            note("batch")
            model(images).sum().backward()
            optimizer.step()
            note("step")
            time.sleep(0.02)
            if "saves" in HABITS and step == 4 and os.environ.get("RANK", "0") == "0":
                Path("best.pt").write_text("overwritten")


def main():
    note("start")
    print("the script's own words")
    atexit.register(note, "atexit")
    signal.signal(signal.SIGTERM, lambda *details: note("signal"))
    try:
        if "own-ranks" in HABITS:
            torch.multiprocessing.spawn(train, nprocs=2)
        else:
            train()
    finally:
        note("finally")


if __name__ == "__main__":
    main()
