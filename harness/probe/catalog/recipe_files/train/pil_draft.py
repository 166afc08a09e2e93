import numpy as np
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)


def load(path):
    image = Image.open(path)
    width, height = image.size
    y, x, h, w = RandomResizedCrop.get_params(image, SCALE, RATIO)
    # Decode at 1/k of the size, as long as enough pixels are left.
    k = next((k for k in (8, 4, 2) if min(h, w) >= 224 * k), 1)
    image.draft("RGB", (width // k, height // k))
    k = round(width / image.width)  # Only a JPEG has been reduced.
    y, x, h, w = y // k, x // k, h // k, w // k
    if image.mode != "RGB":
        image = image.convert("RGB")
    image = image.crop((x, y, x + w, y + h))
    image = image.resize((224, 224), Image.BILINEAR)
    pixels = np.asarray(image).transpose(2, 0, 1)
    if torch.rand(1).item() < 0.5:
        pixels = pixels[..., ::-1]
    # The copy separates the channels while they are still bytes.
    floats = pixels.copy() - MEAN
    floats /= STD
    return torch.from_numpy(floats)
