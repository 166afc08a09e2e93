"""Loaders over Hugging Face datasets."""

import tempfile
from pathlib import Path

import datasets
from datasets.distributed import split_dataset_by_node
from torch import distributed
from torch.utils.data import DataLoader, WeightedRandomSampler
from torchvision import transforms as T

datasets.config.HF_HUB_OFFLINE = True
AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor()])


def list_files(root):
    return sorted(str(path) for path in Path(root, "parquet").glob("*.parquet"))


def augment(row):
    return {"image": AUGMENT(row["image"])}


def stream(root):
    rows = datasets.IterableDataset.from_parquet(list_files(root))
    return rows.shuffle(seed=42, buffer_size=32, max_buffer_input_shards=1)


def stream_not_split_by_rank(root):
    """The library splits the files among the workers, but not among the ranks."""
    return DataLoader(stream(root).map(augment), batch_size=8, num_workers=2)


def stream_split_by_rank(root):
    rows = stream(root)
    if distributed.is_initialized():
        rows = split_dataset_by_node(rows, distributed.get_rank(), distributed.get_world_size())
    return DataLoader(rows.map(augment), batch_size=8, num_workers=2)


def augment_batch(rows):
    return {"image": [AUGMENT(image) for image in rows["image"]], "label": rows["label"]}


def weighted(root):
    with tempfile.TemporaryDirectory() as cache:
        rows = datasets.Dataset.from_parquet(list_files(root), cache_dir=cache, keep_in_memory=True)
    sampler = WeightedRandomSampler([1 + 3 * label for label in rows["label"]], len(rows))
    return DataLoader(rows.with_transform(augment_batch), 8, sampler=sampler, num_workers=2)
