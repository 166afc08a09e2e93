"""Loaders over WebDataset's shards."""

from pathlib import Path

import webdataset as wds
from torch import distributed
from torch.utils.data import DataLoader
from torchvision import transforms as T

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])


def list_shards(root, folder="shards"):
    return sorted(str(path) for path in Path(root, folder).glob("*.tar"))


def decoded(dataset):
    return dataset.decode("pil").to_tuple("png", "cls").map_tuple(AUGMENT, None)


def shards_shuffled_before_split(root):
    """Each worker shuffles the list of shards in its own way, and then takes its part."""
    dataset = wds.DataPipeline(
        wds.SimpleShardList(list_shards(root)),
        wds.shuffle(100),
        wds.split_by_node,
        wds.split_by_worker,
        wds.tarfile_to_samples(),
        wds.decode("pil"),
        wds.to_tuple("png", "cls"),
        wds.map_tuple(AUGMENT, None),
        wds.batched(8),
    )
    return wds.WebLoader(dataset, batch_size=None, num_workers=2)


def split_twice(root):
    """WebDataset has already given each worker its own shards."""
    dataset = wds.WebDataset(list_shards(root), shardshuffle=False).compose(wds.split_by_worker)
    return DataLoader(decoded(dataset.shuffle(50)), batch_size=8, num_workers=2)


def epoch_set_on_the_dataset(root):
    """Each worker counts to 160."""
    dataset = wds.WebDataset(list_shards(root), resampled=True, shardshuffle=False).shuffle(50)
    return wds.WebLoader(decoded(dataset).with_epoch(160), batch_size=8, num_workers=2)


def resampled(root):
    world = distributed.get_world_size() if distributed.is_initialized() else 1
    dataset = wds.WebDataset(
        list_shards(root), resampled=True, shardshuffle=False, nodesplitter=wds.split_by_node
    ).shuffle(50)
    loader = wds.WebLoader(decoded(dataset).batched(8), batch_size=None, num_workers=2)
    return loader.with_epoch(24 // world)


def same_shard_order(root):
    """The seed of `shardshuffle` is drawn once, when the dataset is made."""
    dataset = wds.WebDataset(list_shards(root), shardshuffle=100)
    return wds.WebLoader(decoded(dataset), batch_size=8, num_workers=2)


def odd_number_of_shards(root):
    """One rank gets six shards, and the other gets five."""
    shards = list_shards(root)[:11]
    dataset = wds.WebDataset(shards, shardshuffle=False, nodesplitter=wds.split_by_node)
    return wds.WebLoader(decoded(dataset.shuffle(50)), batch_size=8, num_workers=2)


def drops_last_batches(root):
    """Each worker of each rank drops the last 8 of its 48 samples."""
    dataset = wds.WebDataset(list_shards(root), shardshuffle=False, nodesplitter=wds.split_by_node)
    return DataLoader(decoded(dataset.shuffle(50)), batch_size=10, drop_last=True, num_workers=2)


def truncated_image(root):
    dataset = wds.WebDataset(list_shards(root, "damaged"), shardshuffle=False)
    return wds.WebLoader(decoded(dataset.shuffle(20)), batch_size=8, num_workers=2)
