import cv2
import numpy as np
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)
cv2.setNumThreads(0)  # Its threads would fight the DataLoader's workers.


def load(path):
    with Image.open(path) as header:
        y, x, h, w = RandomResizedCrop.get_params(header, SCALE, RATIO)
    # Decode at 1/k of the size, as long as enough pixels are left.
    k = next((k for k in (8, 4, 2) if min(h, w) >= 224 * k), 1)
    flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{k}", cv2.IMREAD_COLOR)
    image = cv2.imread(str(path), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    y, x, h, w = y // k, x // k, h // k, w // k
    image = cv2.resize(image[y : y + h, x : x + w], (224, 224))
    pixels = image.transpose(2, 0, 1)
    pixels = pixels[::-1]  # BGR to RGB
    if torch.rand(1).item() < 0.5:
        pixels = pixels[..., ::-1]
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
