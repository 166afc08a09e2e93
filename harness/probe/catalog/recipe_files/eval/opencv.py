import cv2
import numpy as np
import torch

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
cv2.setNumThreads(0)  # Its threads would fight the DataLoader's workers.


def load(path):
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imread(str(path), flags)
    height, width, _ = image.shape
    short = min(height, width)
    h, w = 256 * height // short, 256 * width // short
    y, x = round((h - 224) / 2), round((w - 224) / 2)
    image = cv2.resize(image, (w, h))[y : y + 224, x : x + 224]
    pixels = image.transpose(2, 0, 1)
    pixels = pixels[::-1]  # BGR to RGB
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
