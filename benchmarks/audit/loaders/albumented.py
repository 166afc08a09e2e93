"""Loaders that augment with albumentations."""

import os
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
from albumentations.pytorch import ToTensorV2
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, root):
        self.files = sorted(Path(root, "images").rglob("*.png"))
        self.augment = A.Compose([A.RandomResizedCrop((24, 24)), A.HorizontalFlip(), ToTensorV2()])

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = self.files[index]
        image = cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)
        return {"image": self.augment(image=image)["image"], "label": int(file.parent.name[-1])}


def compose_copied_to_workers(root):
    """Compose has generators of its own, which torch does not seed in a worker."""
    return DataLoader(Photos(root), batch_size=8, shuffle=True, num_workers=2)
