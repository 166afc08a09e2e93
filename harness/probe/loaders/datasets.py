"""Put a bare dataset into a DataLoader. Import this only in a cell that has torch."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import default_collate

from ..protocol.loaders import DATASET_BATCH
from .batches import is_one_sample


def collate(samples: list[Any]) -> Any:
    """Stack the samples, or leave them as a list if they are PIL images or differ in size."""
    try:
        return default_collate(samples)
    except (TypeError, RuntimeError):
        return samples


class _Batched(IterableDataset):  # type: ignore[misc]
    """The batches of a stream, which may yield samples or batches of its own."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __iter__(self) -> Iterator[Any]:
        items = iter(self.stream)
        for first in items:
            if is_one_sample(first):
                yield collate([first, *itertools.islice(items, DATASET_BATCH - 1)])
            else:
                yield first


def _as_it_is(batch: Any) -> Any:
    return batch


def in_loader(dataset: Any) -> Any:
    if isinstance(dataset, IterableDataset):
        return DataLoader(_Batched(dataset), batch_size=None, collate_fn=_as_it_is)
    return DataLoader(dataset, DATASET_BATCH, shuffle=len(dataset) > 0, collate_fn=collate)
