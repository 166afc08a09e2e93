"""Batches of changing size, from imgmatrix's multi-scale sampler."""

from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from harness.multiscale import BatchSampler, RandomSampler

TO_TENSOR = transforms.PILToTensor()


class Scaled(datasets.ImageFolder):
    def __getitem__(self, item):
        index, size = item
        image, label = super().__getitem__(index)
        return TO_TENSOR(image.resize((size, size))), label


def multi_scale(root):
    dataset = Scaled(root)
    batches = BatchSampler(RandomSampler(dataset), 10, True, 1, range(320, 609, 32))
    return DataLoader(dataset, batch_sampler=batches, num_workers=8)
