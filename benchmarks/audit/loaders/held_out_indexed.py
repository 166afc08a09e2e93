"""Held-out loaders over datasets with an index."""

import io
import queue
import random
import tarfile
import threading
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import distributed
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from torchvision.transforms import functional as F

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])


def photos(root, transform=AUGMENT):
    return ImageFolder(Path(root, "images"), transform)


def rank_and_world():
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def window(image, generator):
    top, left, height, width = generator.integers([0, 0, 12, 12], [10, 10, 23, 23]).tolist()
    return F.to_tensor(F.resized_crop(image, top, left, height, width, [24, 24]))


class Patches(data.Dataset):
    """It ignores the index, and makes each sample from its own generator."""

    def __init__(self, root):
        self.photos, self.generator = photos(root, None), np.random.default_rng(7)

    def __len__(self):
        return 256

    def __getitem__(self, index):
        image, label = self.photos[int(self.generator.integers(len(self.photos)))]
        return window(image, self.generator), label


def samples_made_from_one_seed(root):
    """Both workers make the same samples."""
    return data.DataLoader(Patches(root), batch_size=8, num_workers=2)


class SeededByIndex(data.Dataset):
    def __init__(self, root):
        self.photos, self.epoch = photos(root, None), 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, index):
        image, label = self.photos[index]
        return window(image, np.random.default_rng([7, self.epoch, index])), label


def seeded_by_epoch_and_index(root):
    """The crops are the same with any number of workers, and new in each epoch."""
    return data.DataLoader(SeededByIndex(root), batch_size=8, shuffle=True, num_workers=2)


def sampler_seeded_by_rank(root):
    """Each rank takes its half of another order."""
    dataset = photos(root)
    rank, world = rank_and_world()
    sampler = data.DistributedSampler(dataset, world, rank, seed=1700 * rank)
    return data.DataLoader(dataset, 8, sampler=sampler, num_workers=2, drop_last=True)


class Buckets(data.Sampler):
    """Batches whose images are all of one group, dealt out to the ranks."""

    def __init__(self, groups, pad):
        self.groups, self.pad, self.epoch = groups, pad, 0
        self.rank, self.world = rank_and_world()

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        shuffler, batches = random.Random(self.epoch), []
        for group in self.groups:
            order = shuffler.sample(group, len(group))
            batches += [order[start : start + 8] for start in range(0, len(order), 8)]
        shuffler.shuffle(batches)
        if self.pad:
            batches += batches[: -len(batches) % self.world]
        return iter(batches[self.rank :: self.world])


def in_buckets(root, pad):
    groups = [list(range(100)), list(range(100, 192))]
    return data.DataLoader(photos(root), batch_sampler=Buckets(groups, pad), num_workers=2)


def buckets_dealt_out(root):
    """There are 25 batches for two ranks."""
    return in_buckets(root, pad=False)


def buckets_padded(root):
    return in_buckets(root, pad=True)


class RepeatedAugmentation(data.DistributedSampler):
    """A third of the images, three times each. The copies go to different ranks."""

    def __iter__(self):
        generator = torch.Generator().manual_seed(self.epoch)
        order = torch.randperm(len(self.dataset), generator=generator).repeat_interleave(3)
        return iter(order[self.rank :: self.num_replicas][: self.num_samples].tolist())


def repeated_augmentation(root):
    dataset = photos(root)
    rank, world = rank_and_world()
    sampler = RepeatedAugmentation(dataset, world, rank)
    return data.DataLoader(dataset, batch_size=8, sampler=sampler, num_workers=2)


class Cached(data.Dataset):
    """It keeps the images that it has decoded and enlarged."""

    def __init__(self, root, most):
        self.files, self.most, self.cache = photos(root).samples * 10, most, OrderedDict()

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        path, label = self.files[index]
        if index not in self.cache:
            self.cache[index] = np.asarray(Image.open(path).resize((288, 288), 0))
        if len(self.cache) > self.most:
            self.cache.popitem(last=False)
        return AUGMENT(Image.fromarray(self.cache[index][::9, ::9])), label


def cache_in_each_worker(root):
    return data.DataLoader(Cached(root, 10_000), batch_size=16, shuffle=True, num_workers=2)


def cache_with_a_limit(root):
    return data.DataLoader(Cached(root, 120), batch_size=16, shuffle=True, num_workers=2)


class CollateInPlace:
    def __init__(self):
        self.images = None

    def __call__(self, samples):
        if self.images is None:
            self.images = torch.empty(8, 3, 24, 24)
        images, labels = zip(*samples, strict=True)
        return torch.stack(images, out=self.images), torch.tensor(labels)


def collate_reuses_its_buffer(root):
    """A worker sends the buffer through shared memory, and then writes its next batch there."""
    dataset = photos(root, T.Compose([T.CenterCrop(24), T.ToTensor()]))
    return data.DataLoader(dataset, 8, shuffle=True, num_workers=2, collate_fn=CollateInPlace())


class Tolerant(data.Dataset):
    """An image that cannot be read is None."""

    def __init__(self, root):
        self.rows = []
        for path in sorted(Path(root, "damaged").glob("*.tar")):
            with tarfile.open(path) as tar:
                contents = [tar.extractfile(member).read() for member in tar]
            self.rows += zip(contents[::2], contents[1::2], strict=True)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        content, label = self.rows[index]
        try:
            return AUGMENT(Image.open(io.BytesIO(content)).convert("RGB")), int(label)
        except OSError:
            return None


def collate_readable(samples):
    return data.default_collate([sample for sample in samples if sample is not None])


class Prefetcher:
    """It reads a DataLoader ahead, in a thread."""

    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def fill(self, batches):
        for batch in self.loader:
            batches.put(batch)
        batches.put(None)

    def __iter__(self):
        batches = queue.Queue(2)
        threading.Thread(target=self.fill, args=(batches,), daemon=True).start()
        while (batch := batches.get()) is not None:
            yield batch


def prefetched_and_skips_damaged(root):
    return Prefetcher(
        data.DataLoader(Tolerant(root), 8, shuffle=True, num_workers=2, collate_fn=collate_readable)
    )
