"""Loaders over datasets with an index, with torch and torchvision alone."""

import random
from pathlib import Path

import numpy as np
import torch
from torch import distributed
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])
CENTER = T.Compose([T.CenterCrop(24), T.ToTensor()])


def photos(root, transform=AUGMENT):
    return ImageFolder(Path(root, "images"), transform)


def rank_and_world():
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def shuffled(root):
    return data.DataLoader(photos(root), batch_size=8, shuffle=True, num_workers=2)


def validation(root):
    dataset = photos(root, CENTER)
    return data.DataLoader(dataset, 10, num_workers=2, multiprocessing_context="forkserver")


def only_flips(root):
    """There are just two draws, so workers and epochs often share one."""
    flip = T.Compose([T.RandomHorizontalFlip(), T.PILToTensor()])
    return data.DataLoader(photos(root, flip), batch_size=8, shuffle=True, num_workers=2)


def with_replacement(root):
    dataset = photos(root)
    sampler = data.RandomSampler(dataset, replacement=True, num_samples=320)
    return data.DataLoader(dataset, batch_size=8, sampler=sampler, num_workers=2)


def padded_for_ranks(root):
    dataset = data.Subset(photos(root), range(191))
    rank, world = rank_and_world()
    sampler = data.DistributedSampler(dataset, world, rank)
    return data.DataLoader(dataset, batch_size=8, sampler=sampler, num_workers=2)


def seed_by_id(worker_id):
    torch.manual_seed(1234 + worker_id)


def workers_seeded_by_id(root):
    """Each epoch starts new workers, which get the same seeds again."""
    return data.DataLoader(
        photos(root),
        batch_size=8,
        shuffle=True,
        num_workers=2,
        worker_init_fn=seed_by_id,
        multiprocessing_context="forkserver",
    )


class RankSampler(data.Sampler):
    def __init__(self, size, seed=0):
        self.size, self.seed = size, seed
        self.rank, self.world = rank_and_world()

    def __len__(self):
        return self.size // self.world

    def __iter__(self):
        order = list(range(self.size))
        random.Random(self.seed).shuffle(order)
        return iter(order[self.rank :: self.world])


def sampler_without_epoch(root):
    """The ranks agree on a seed, and it never changes."""
    dataset = photos(root)
    return data.DataLoader(dataset, 8, sampler=RankSampler(len(dataset)), num_workers=2)


class Packed(data.Dataset):
    """All the pixels in one file."""

    def __init__(self, root, open_now):
        self.path = Path(root, "pixels.bin")
        self.labels = np.load(Path(root, "labels.npy"))
        self.file = self.path.open("rb", buffering=65536) if open_now else None

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        if self.file is None:
            self.file = self.path.open("rb", buffering=65536)
        pixels = np.zeros((32, 32, 3), np.uint8)
        self.file.seek(index * pixels.nbytes)
        self.file.readinto(pixels)
        return torch.from_numpy(pixels).permute(2, 0, 1), self.labels[index]


def file_opened_before_fork(root):
    """The workers share one position in the file."""
    return data.DataLoader(Packed(root, open_now=True), batch_size=8, num_workers=2)


def file_opened_in_worker(root):
    return data.DataLoader(Packed(root, open_now=False), batch_size=8, num_workers=2)


class Outlined(data.Dataset):
    """Each row has an image and the points of its outlines."""

    def __init__(self, root, outlines):
        self.photos, self.outlines = photos(root), outlines

    def __len__(self):
        return len(self.outlines)

    def __getitem__(self, index):
        image, label = self.photos[index % len(self.photos)]
        return image, label, torch.tensor(self.outlines[index]).mean(0)


def outlines():
    return np.random.default_rng(0).random((3000, 600, 2), np.float32)


def annotations_in_lists(root):
    """Reading a Python object writes its reference count, so each worker copies the pages."""
    dataset = Outlined(root, outlines().tolist())
    return data.DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2)


def annotations_in_an_array(root):
    return data.DataLoader(Outlined(root, outlines()), batch_size=32, shuffle=True, num_workers=2)


class Previews:
    """A transform that keeps a large copy of each image for a logger, which never takes them."""

    def __init__(self):
        self.pending = []

    def __call__(self, image):
        self.pending.append(image.resize((256, 256), 0))
        return AUGMENT(image)


def previews_pile_up(root):
    dataset = data.ConcatDataset([photos(root, Previews())] * 10)
    return data.DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2)
