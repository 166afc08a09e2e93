import fast_images
import numpy as np
import torch
from PIL import Image

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MASKS = [0xFF, 0xFF00, 0xFF0000]


def random_box(width, height):
    """Draw as RandomResizedCrop does, with fewer calls into torch."""
    for _ in range(10):
        size, shape = torch.rand(2).tolist()
        area = width * height * (0.08 + 0.92 * size)
        ratio = 3 / 4 * (16 / 9) ** shape
        w, h = round((area * ratio) ** 0.5), round((area / ratio) ** 0.5)
        if 0 < w <= width and 0 < h <= height:
            y = torch.randint(height - h + 1, ()).item()
            x = torch.randint(width - w + 1, ()).item()
            return x, y, x + w, y + h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    x, y = (width - w) // 2, (height - h) // 2
    return x, y, x + w, y + h


def load(path):
    pixels = fast_images.read_crop(path, random_box)
    pixels = fast_images.resize_pixels(pixels, (224, 224), Image.BILINEAR)
    # With one integer for each pixel, a mask picks out a channel.
    words = pixels.view("<i4")[..., 0]
    if torch.rand(1).item() < 0.5:
        words = words[:, ::-1].copy()
    planes = np.empty((3, 224, 224), np.float32)
    for plane, mask, mean, std in zip(planes, MASKS, MEAN, STD):
        plane[...] = words & mask
        plane *= 1 / (mask * std)
        plane -= mean / std
    return torch.from_numpy(planes)
