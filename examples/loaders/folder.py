"""An ImageFolder with torchvision's transforms."""

from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def image_folder(root):
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    return DataLoader(datasets.ImageFolder(root, transform), batch_size=16, shuffle=True)
