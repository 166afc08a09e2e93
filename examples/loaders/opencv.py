"""A dataset that decodes with OpenCV and augments with albumentations."""

import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import cv2
from albumentations.pytorch import ToTensorV2
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Photos(Dataset):
    def __init__(self, root):
        self.paths = sorted(Path(root).rglob("*.jpg"))
        self.transform = albumentations.Compose(
            [
                albumentations.RandomResizedCrop(size=(224, 224)),
                albumentations.HorizontalFlip(),
                albumentations.GaussianBlur(),
                albumentations.Normalize(),
                ToTensorV2(),
            ]
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = cv2.cvtColor(cv2.imread(str(self.paths[index])), cv2.COLOR_BGR2RGB)
        return self.transform(image=image)["image"], index


def seed_worker(worker_id):
    """Without this, each worker would repeat the same augmentations in every epoch."""
    info = get_worker_info()
    info.dataset.transform.set_random_seed(info.seed % 2**32)


def augmented(root):
    return DataLoader(
        Photos(root), batch_size=16, shuffle=True, num_workers=1, worker_init_fn=seed_worker
    )
