"""Held-out loaders over streams, and those that Accelerate prepares."""

import multiprocessing
import random
from pathlib import Path

import webdataset as wds
from PIL import Image
from torch import distributed
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])


def rank_and_world():
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class Number:
    value = 0


class Shuffled(data.IterableDataset):
    """All the readers shuffle by the epoch's number, and each takes its part."""

    def __init__(self, root, epoch):
        self.files, self.epoch = sorted(Path(root, "images").rglob("*.png")), epoch
        self.rank, self.world = rank_and_world()

    def set_epoch(self, epoch):
        self.epoch.value = epoch

    def __iter__(self):
        files = random.Random(self.epoch.value).sample(self.files, len(self.files))
        files = files[self.rank :: self.world]
        if worker := data.get_worker_info():
            files = files[worker.id :: worker.num_workers]
        for file in files:
            yield {"image": AUGMENT(Image.open(file)), "label": int(file.parent.name[-1])}


def epoch_never_reaches_workers(root):
    """`set_epoch` changes the dataset of the main process, and the workers keep their copies."""
    return data.DataLoader(Shuffled(root, Number()), 8, num_workers=2, persistent_workers=True)


def epoch_in_shared_memory(root):
    dataset = Shuffled(root, multiprocessing.Value("i", 0))
    return data.DataLoader(dataset, 8, num_workers=2, persistent_workers=True)


def counting_shuffle(root, persistent):
    dataset = wds.DataPipeline(
        wds.SimpleShardList(sorted(str(path) for path in Path(root, "shards").glob("*.tar"))),
        wds.detshuffle(),
        wds.split_by_node,
        wds.split_by_worker,
        wds.tarfile_to_samples(),
        wds.detshuffle(50),
        wds.decode("pil"),
        wds.to_tuple("png", "cls"),
        wds.map_tuple(AUGMENT, None),
    )
    return wds.WebLoader(dataset, batch_size=8, num_workers=2, persistent_workers=persistent)


def shuffle_counts_in_new_workers(root):
    """`detshuffle` counts the epochs in the worker, and the count ends with the worker."""
    return counting_shuffle(root, persistent=False)


def shuffle_counts_in_persistent_workers(root):
    return counting_shuffle(root, persistent=True)


def prepared(loader):
    from accelerate.data_loader import prepare_data_loader

    rank, world = rank_and_world()
    return prepare_data_loader(loader, None, world, rank, use_seedable_sampler=True, data_seed=42)


def split_again_by_accelerate(root):
    """The stream has taken this rank's part, and Accelerate keeps half of that."""
    return prepared(data.DataLoader(Shuffled(root, Number()), batch_size=8, num_workers=2))


def split_by_accelerate(root):
    dataset = ImageFolder(Path(root, "images"), AUGMENT)
    return prepared(data.DataLoader(dataset, batch_size=10, shuffle=True, num_workers=2))
