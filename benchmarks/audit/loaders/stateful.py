"""Loaders that use torchdata's StatefulDataLoader."""

from pathlib import Path

import numpy as np
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from torchvision.transforms import functional as F


class RandomWindow:
    def __init__(self):
        self.random = np.random.RandomState()

    def __call__(self, image):
        top, left, height, width = self.random.randint([0, 0, 12, 12], [10, 10, 23, 23]).tolist()
        return F.to_tensor(F.resized_crop(image, top, left, height, width, [24, 24]))


def transform_with_own_generator(root):
    """Every worker of every epoch gets a copy of the generator in the same state."""
    dataset = ImageFolder(Path(root, "images"), RandomWindow())
    return StatefulDataLoader(dataset, batch_size=8, shuffle=True, num_workers=2)


def spawned_and_persistent(root):
    dataset = ImageFolder(Path(root, "images"), T.Compose([T.RandomResizedCrop(24), T.ToTensor()]))
    return StatefulDataLoader(
        dataset,
        batch_size=8,
        shuffle=True,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )
