import cv2
import numpy as np
import torch
from torch.nn.functional import interpolate
from torchvision.transforms import RandomResizedCrop

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)
cv2.setNumThreads(0)  # Its threads would fight the DataLoader's workers.


def load(path):
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imread(str(path), flags)
    chw = torch.from_numpy(image).permute(2, 0, 1)
    y, x, h, w = RandomResizedCrop.get_params(chw, SCALE, RATIO)
    image = image[y : y + h, x : x + w].copy()
    batch = torch.from_numpy(image[None].transpose(0, 3, 1, 2))
    batch = interpolate(batch, 224, mode="bilinear", antialias=True)
    pixels = batch.numpy()[0]
    pixels = pixels[::-1]  # BGR to RGB
    if torch.rand(1).item() < 0.5:
        pixels = pixels[..., ::-1]
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
