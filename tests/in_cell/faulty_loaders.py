"""A loader for each fix that `audit` prints. The test pastes the fix at the mark with its name.

A line that ends with the mark is replaced, as the fix tells the user to do.
"""

import collections  # noqa: F401
import functools
import io
import itertools  # noqa: F401
import os
import pickle  # noqa: F401
import random
import tarfile
import tempfile
import time

import numpy
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

SAMPLES, BATCH = 48, 4


def image(index, draw=0.0):
    return torch.full((3, 4, 4), float(index)) + draw


class Images:
    def __init__(self, draw=lambda dataset: 0.0, length=SAMPLES, **fields):
        self.draw, self.length = draw, length
        vars(self).update(fields)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return image(index, float(self.draw(self))), index


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        items = self.items
        # FIX stream_in_workers
        return ((image(index), index) for index in items)


def stream_in_workers():
    return DataLoader(Stream(range(SAMPLES)), BATCH, num_workers=2)


def stream_in_ranks():
    items = list(range(SAMPLES))
    # FIX stream_in_ranks
    return DataLoader(Stream(items), BATCH)


def uneven_ranks():
    items, ranks = list(range(SAMPLES + 1)), int(os.environ.get("WORLD_SIZE", 1))
    # FIX uneven_ranks
    return DataLoader(Stream(items[int(os.environ.get("RANK", 0)) :: ranks]), BATCH)


def no_sampler():
    dataset, sampler = Images(), None
    if torch.distributed.is_initialized():
        pass  # FIX no_sampler
    return DataLoader(dataset, BATCH, shuffle=sampler is None, sampler=sampler)


class Cursor(Images):
    rows, position = range(SAMPLES), 0

    def __getitem__(self, index):
        self.position += 1
        row = self.rows[self.position % SAMPLES]  # FIX cursor
        return image(row, random.random()), row


def cursor():
    return DataLoader(Cursor(), BATCH, num_workers=2)


def numpy_generator():
    seed_worker = None
    # FIX numpy_generator
    dataset = Images(lambda it: it.rng.random(), rng=numpy.random.default_rng())
    return DataLoader(dataset, BATCH, num_workers=2, worker_init_fn=seed_worker)


def python_generator():
    seed_worker = None
    # FIX python_generator
    dataset = Images(lambda it: it.rng.random(), rng=random.Random(0))
    return DataLoader(dataset, BATCH, num_workers=2, worker_init_fn=seed_worker)


def torch_generator():
    seed_worker = None
    # FIX torch_generator
    dataset = Images(lambda it: torch.rand(1, generator=it.rng), rng=torch.Generator())
    return DataLoader(dataset, BATCH, num_workers=2, worker_init_fn=seed_worker)


def fixed_seed():
    def seed_worker(worker_id):
        numpy.random.seed(worker_id)

    # FIX fixed_seed
    dataset = Images(lambda _: numpy.random.rand())
    return DataLoader(dataset, BATCH, num_workers=2, worker_init_fn=seed_worker)


def ranks_seeded_alike():
    seed, dataset, sampler = 7, Images(lambda _: torch.rand(1)), None
    torch.manual_seed(seed)
    if torch.distributed.is_initialized():
        sampler = torch.utils.data.DistributedSampler(dataset)
        # FIX ranks_seeded_alike
    return DataLoader(dataset, BATCH, sampler=sampler, num_workers=1)


class Photos(Images):
    def load(self, index):
        Image.new("L", (8, 8), index).save(file := io.BytesIO(), "PNG")
        return numpy.array(Image.open(file), "float32"), index

    def transform(self, pixels):
        return pixels + random.random()


class SeedsEachIndex(Photos):
    def __getitem__(self, index):
        random.seed(index)
        pixels, label = self.load(index)
        return self.transform(pixels), label

    # FIX seeded_by_index


def seeded_by_index():
    return DataLoader(SeedsEachIndex(), BATCH, shuffle=True, num_workers=1)


class CachesAugmented(Photos):
    def __getitem__(self, index):
        if index not in self.cache:
            pixels, label = self.load(index)
            self.cache[index] = self.transform(pixels), label
        return self.cache[index]

    # FIX cached_augmentation


def cached_augmentation():
    return DataLoader(CachesAugmented(cache={}), BATCH, shuffle=True)


def reused_buffer():
    buffer = torch.empty(BATCH, 3, 4, 4)

    def collate(samples):
        torch.stack([pixels for pixels, _ in samples], out=buffer)
        return buffer  # FIX reused_buffer

    return DataLoader(Images(), BATCH, num_workers=2, collate_fn=collate)


class Reshuffled(IterableDataset):
    epoch = 0

    def __iter__(self):
        order = random.Random(self.epoch).sample(range(SAMPLES), SAMPLES)
        self.epoch += 1
        return ((image(index), index) for index in order)


class CountsEpochs(Reshuffled):
    pass  # FIX counted_in_worker


def counted_in_worker():
    return DataLoader(CountsEpochs(), BATCH, num_workers=1)


class ToldTheEpoch(IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        order = random.Random(self.epoch).sample(range(SAMPLES), SAMPLES)
        return ((image(index), index) for index in order)


def persistent():
    return DataLoader(
        ToldTheEpoch(),
        BATCH,
        num_workers=1,
        persistent_workers=True,  # FIX persistent
    )


class Records:
    def __init__(self):
        path = os.path.join(tempfile.mkdtemp(), "records")
        with open(path, "wb") as file:
            file.write(b"".join(bytes([index]) * 48 for index in range(SAMPLES)))
        self.file = open(path, "rb", buffering=0)  # noqa: SIM115

    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        self.file.seek(48 * index)
        time.sleep(0.002)
        return torch.tensor(list(self.file.read(48).ljust(48))).view(3, 4, 4), index


def shared_file():
    open_file = None
    # FIX shared_file
    return DataLoader(Records(), BATCH, shuffle=True, num_workers=2, worker_init_fn=open_file)


def copy_on_write():
    PackedList = list
    # FIX copy_on_write
    rows = PackedList([[[i + 0.5, k + 0.5] for k in range(3000)] for i in range(4 * SAMPLES)])

    class Boxes(Images):
        def __getitem__(self, index):
            return image(sum(map(sum, rows[index])) // 3000), index

    return DataLoader(Boxes(length=len(rows)), BATCH, shuffle=True, num_workers=1)


kept = []
# FIX leak


def leak():
    dataset = Images(lambda _: kept.append(os.urandom(100) * 1500) or 0, length=8 * SAMPLES)
    return DataLoader(dataset, BATCH, num_workers=1)


class Damaged(Images):
    def __getitem__(self, index):
        if index % 50 == 0:
            raise OSError("image file is truncated")
        return super().__getitem__(index)


def damaged():
    return DataLoader(Damaged(length=8 * SAMPLES), BATCH)


def damaged_with_a_leak():
    return DataLoader(Damaged(leak().dataset.draw, 8 * SAMPLES), BATCH, num_workers=1)


@functools.lru_cache(maxsize=None)  # FIX endless_cache
def decode(index):
    return bytes([index % 256]) * 150_000


class Cached(Images):
    def __getitem__(self, index):
        return image(decode(index)[0]), index


def endless_cache():
    return DataLoader(Cached(length=8 * SAMPLES), BATCH, num_workers=1)


class Once(Stream):
    def __init__(self):
        self.items = [(image(index), index) for index in range(SAMPLES)]
        self.rest = iter(self.items)

    def __iter__(self):
        return self.rest


class UsedUp(Once):
    pass  # FIX used_up


def used_up():
    return DataLoader(UsedUp(), BATCH)


def write_shards(count):
    folder = tempfile.mkdtemp()
    paths = [os.path.join(folder, f"{shard}.tar") for shard in range(count)]
    for shard, path in enumerate(paths):
        with tarfile.open(path, "w") as tar:
            for index in range(shard, SAMPLES, count):
                member = tarfile.TarInfo(f"{index}.cls")
                member.size = len(str(index))
                tar.addfile(member, io.BytesIO(str(index).encode()))
    return paths


def as_images(dataset):
    return dataset.map(lambda sample: (image(int(sample["cls"])), int(sample["cls"])))


def with_epoch():
    import webdataset

    samples_per_epoch, batch_size = SAMPLES, BATCH
    dataset = as_images(webdataset.WebDataset(write_shards(4), resampled=True, shardshuffle=False))
    loader = webdataset.WebLoader(dataset, batch_size=batch_size, num_workers=2)
    dataset.with_epoch(samples_per_epoch)  # FIX with_epoch
    return loader


def no_nodesplitter():
    import webdataset

    dataset = webdataset.WebDataset(
        write_shards(4),
        shardshuffle=False,
        nodesplitter=None,  # FIX no_nodesplitter
    )
    return DataLoader(as_images(dataset), BATCH, num_workers=1)


def too_few_shards():
    import webdataset

    shards, num_workers, ranks = write_shards(1), 2, 1  # noqa: F841
    # FIX too_few_shards
    dataset = webdataset.WebDataset(shards, shardshuffle=False)
    return DataLoader(as_images(dataset), BATCH, num_workers=num_workers)


def hugging_face():
    import datasets

    dataset = datasets.Dataset.from_dict({"label": range(SAMPLES)}).to_iterable_dataset(4)
    if torch.distributed.is_initialized():
        pass  # FIX hugging_face
    return DataLoader(dataset, BATCH)


def albumentations():
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    from albumentations import Compose, RandomCrop

    pixels = numpy.random.default_rng(0).integers(0, 255, (200, 200, 3), dtype="uint8")
    seed_worker = None
    # FIX albumentations
    dataset = Images(
        lambda it: it.transform(image=pixels)["image"].mean() / 256,
        transform=Compose([RandomCrop(16, 16)]),
    )
    return DataLoader(dataset, BATCH, num_workers=2, worker_init_fn=seed_worker)
