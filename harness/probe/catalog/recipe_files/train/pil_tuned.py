import numpy as np
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

MEAN = 255 * np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
SCALE, RATIO = (0.08, 1), (3 / 4, 4 / 3)


def load(path):
    image = Image.open(path)
    y, x, h, w = RandomResizedCrop.get_params(image, SCALE, RATIO)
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
