from pathlib import Path

import numpy as np
import simplejpeg
import torch
from torch.nn.functional import interpolate
from torchvision.transforms import RandomResizedCrop

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)


def load(path):
    data = Path(path).read_bytes()
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    shape = torch.empty(0, height, width)
    y, x, h, w = RandomResizedCrop.get_params(shape, SCALE, RATIO)
    # Decode at 1/k of the size, as long as enough pixels are left.
    k = next((k for k in (8, 4, 2) if min(h, w) >= 224 * k), 1)
    least = {"min_height": height // k, "min_width": width // k}
    image = simplejpeg.decode_jpeg(data, **least)
    y, x, h, w = y // k, x // k, h // k, w // k
    image = image[y : y + h, x : x + w].copy()
    batch = torch.from_numpy(image[None].transpose(0, 3, 1, 2))
    batch = interpolate(batch, 224, mode="bilinear", antialias=True)
    pixels = batch.numpy()[0]
    if torch.rand(1).item() < 0.5:
        pixels = pixels[..., ::-1]
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
