import numpy as np
import torch
from PIL import Image

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)


def load(path):
    image = Image.open(path)
    width, height = image.size
    short = min(height, width)
    h, w = 256 * height // short, 256 * width // short
    y, x = round((h - 224) / 2), round((w - 224) / 2)
    # Decode at 1/k of the size, as long as enough pixels are left.
    k = next((k for k in (8, 4, 2) if short >= 256 * k), 1)
    image.draft("RGB", (width // k, height // k))
    if image.mode != "RGB":
        image = image.convert("RGB")
    # Resize only the part that the centre crop keeps.
    across, down = image.width / w, image.height / h
    box = x * across, y * down, (x + 224) * across, (y + 224) * down
    image = image.resize((224, 224), Image.BILINEAR, box)
    pixels = np.asarray(image).transpose(2, 0, 1)
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
