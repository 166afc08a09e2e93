import fast_images
import numpy as np
import torch
from PIL import Image

MEAN = np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
MASKS = np.int32([0xFF, 0xFF00, 0xFF0000]).reshape(3, 1, 1)
SCALE, SHIFT = 1 / (MASKS.astype(np.float32) * STD), MEAN / STD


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
    planes = (words & MASKS).astype(np.float32)
    planes *= SCALE
    planes -= SHIFT
    return torch.from_numpy(planes)
