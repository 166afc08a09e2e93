import fast_images
import torch
from PIL import Image
from torchvision import transforms as T

fast_images.install()
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
to_tensor = T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])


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
    image = Image.open(path)
    image = image.crop(random_box(*image.size)).convert("RGB")
    image = image.resize((224, 224), Image.BILINEAR)
    if torch.rand(1).item() < 0.5:
        image = image.transpose(Image.FLIP_LEFT_RIGHT)
    return to_tensor(image)
