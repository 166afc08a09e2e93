"""Streams and plain iterables, written without a data library."""

import random
from pathlib import Path

import torch
from PIL import Image
from torch import distributed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchvision import transforms as T

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])
CENTER = T.Compose([T.CenterCrop(24), T.ToTensor()])


def list_files(root):
    return sorted(Path(root, "images").rglob("*.png"))


def load(file, transform=AUGMENT):
    return transform(Image.open(file).convert("RGB")), int(file.parent.name[-1])


class Files(IterableDataset):
    def __init__(self, files, transform=AUGMENT, shuffle=True):
        self.files, self.transform, self.shuffle = files, transform, shuffle

    def __iter__(self):
        files = random.sample(self.files, len(self.files)) if self.shuffle else self.files
        return (load(file, self.transform) for file in files)


def not_split(root):
    """Each worker reads every file, in an order and with crops of its own."""
    return DataLoader(Files(list_files(root)), batch_size=8, num_workers=2)


def keep_own_files(worker_id):
    worker = get_worker_info()
    worker.dataset.files = worker.dataset.files[worker_id :: worker.num_workers]


def split_at_worker_start(root):
    return DataLoader(Files(list_files(root)), 8, num_workers=2, worker_init_fn=keep_own_files)


def duplicates_in_the_data(root):
    """The rare class is listed three times, and both workers get some of the copies."""
    files = list_files(root)
    dataset = Files(sorted(files + files[-48:] * 2), CENTER, shuffle=False)
    return DataLoader(dataset, batch_size=8, num_workers=2, worker_init_fn=keep_own_files)


class Endless(IterableDataset):
    def __init__(self, files):
        self.files = files

    def __iter__(self):
        while True:
            yield load(random.choice(self.files))


def endless(root):
    return DataLoader(Endless(list_files(root)), batch_size=8, num_workers=2)


class Batches:
    """A loader that is no DataLoader. Each rank shuffles the files, and takes its part."""

    def __init__(self, files, seed):
        self.files, self.random = files, random.Random(seed)

    def __iter__(self):
        files = self.random.sample(self.files, len(self.files))
        if distributed.is_initialized():
            files = files[distributed.get_rank() :: distributed.get_world_size()]
        for start in range(0, len(files), 8):
            images, labels = zip(*map(load, files[start : start + 8]), strict=True)
            yield torch.stack(images), torch.tensor(labels)


def plain_batches(root):
    return Batches(list_files(root), seed=42)


def plain_batches_seeded_by_rank(root):
    """The ranks take their parts from different orders, so the parts overlap."""
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    return Batches(list_files(root), seed=42 + rank)
