import torch
from torchvision.io import ImageReadMode, read_image
from torchvision.transforms import v2 as T

transform = T.Compose(
    [
        T.RandomResizedCrop(224, antialias=True),
        T.RandomHorizontalFlip(),
        T.ToDtype(torch.float32, scale=True),
        T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def load(path):
    return transform(read_image(str(path), ImageReadMode.RGB))
