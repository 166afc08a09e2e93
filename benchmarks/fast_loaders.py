"""Time usual loaders with and without fast_images. This runs in a Python with torch and timm.

    python fast_loaders.py IMAGES PIPELINE... prints {pipeline: {variant: gain}} as JSON.

Each variant is a process of its own, and they take turns on the same batches with the same seeds.
With WORKERS=1 the batches come from a worker, and the time is that of both processes.
"""

import json
import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import functional as F

from harness import fast_images

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FINISH = [T.ToTensor(), T.Normalize(MEAN, STD)]
BATCH, SECONDS = 16, float(os.environ.get("SECONDS_FOR_EACH", 3))
WORKERS = int(os.environ.get("WORKERS", 0))
# The batches that are not timed.
WARM_UP = 2
STOCK = "PIL"
# Whether it is exact, and whether it may use libturbojpeg.
VARIANTS = {"fast": (False, True), "no libturbojpeg": (False, False), "exact": (True, True)}


def detection(image: Any) -> Any:
    """As DETR: a flip, then a short side of 480 to 800, half of the time after a crop."""
    if random.random() < 0.5:
        image = F.hflip(image)
    if random.random() < 0.5:
        image = F.resize(image, random.choice([400, 500, 600]))
        shape = [random.randint(384, min(side, 600)) for side in (image.height, image.width)]
        image = F.crop(image, *T.RandomCrop.get_params(image, shape))
    image = F.resize(image, random.randrange(480, 801, 32), max_size=1333)
    return F.normalize(F.to_tensor(image), MEAN, STD)


def ten_crops() -> Callable[[Any], Any]:
    """As DINO: two large and eight small crops, each with its own colours and perhaps a blur."""

    def blur(image: Any) -> Any:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def crop(size: int, scale: tuple[float, float], blurred: float, solarized: float = 0) -> Any:
        steps = [
            T.RandomResizedCrop(size, scale, interpolation=T.InterpolationMode.BICUBIC),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([blur], blurred),
            T.RandomApply([ImageOps.solarize], solarized),
        ]
        return T.Compose(steps + FINISH)

    crops = [crop(224, (0.4, 1), 1), crop(224, (0.4, 1), 0.1, 0.2)]
    crops += [crop(96, (0.05, 0.4), 0.5)] * 8
    return lambda image: [each(image) for each in crops]


PIPELINES = {
    "ImageNet": T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *FINISH]),
    "evaluation": T.Compose([T.Resize(256), T.CenterCrop(224), *FINISH]),
    "detection": T.Compose([T.Resize(800, max_size=1333), T.RandomHorizontalFlip(), *FINISH]),
    "DETR": detection,
    "RandAugment": timm.data.create_transform(
        224, is_training=True, auto_augment="rand-m7-mstd0.5-inc1", interpolation="bicubic"
    ),
    "ten crops": ten_crops(),
    "np.array": lambda image: torch.from_numpy(np.array(image)),
    "no resize": T.Compose([T.RandomHorizontalFlip(), *FINISH]),
}
# Their results differ in size, so a batch is a list.
NOT_STACKED = {"detection", "DETR", "np.array", "no resize"}


class Batches:
    """Each item is the batch of one seed, and the CPU time that its process had used before it."""

    def __init__(self, folder: str, pipeline: str) -> None:
        self.images = datasets.ImageFolder(folder, PIPELINES[pipeline])
        self.collate = list if pipeline in NOT_STACKED else torch.utils.data.default_collate

    def __getitem__(self, seed: int) -> Any:
        used = time.process_time()
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        indices = random.choices(range(len(self.images)), k=BATCH)
        return self.collate([self.images[index] for index in indices]), used


def serve(connection: Any, variant: str, folder: str, pipeline: str) -> None:
    """Answer each seed by loading its batch. Send the CPU time of all the batches before it."""
    if variant != STOCK:
        exact, turbojpeg = VARIANTS[variant]
        if not turbojpeg:
            os.environ["FAST_IMAGES_TURBOJPEG"] = "none"
        fast_images.install(exact=exact)
        assert turbojpeg == bool(fast_images.turbojpeg_path()), "libturbojpeg was not found"
    seeds = [0]
    loader = torch.utils.data.DataLoader(
        Batches(folder, pipeline),
        batch_size=None,
        sampler=seeds,
        num_workers=WORKERS,
        persistent_workers=WORKERS > 0,
        multiprocessing_context="fork" if WORKERS else None,
    )
    for seeds[0] in iter(connection.recv, None):
        used_here = time.process_time() if WORKERS else 0
        for batch, used in loader:
            del batch
            connection.send(used + used_here)


def gains(folder: str, pipeline: str) -> dict[str, float]:
    context, connections = multiprocessing.get_context("fork"), {}
    for variant in (STOCK, *VARIANTS):
        connections[variant], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, variant, folder, pipeline)).start()
        theirs.close()
    clocks: dict[str, list[float]] = {variant: [] for variant in connections}

    def seconds(variant: str) -> float:
        return clocks[variant][-1] - clocks[variant][WARM_UP]

    seed = 0
    while seed < WARM_UP + 6 or seconds(STOCK) < SECONDS:
        for variant in random.sample(list(connections), len(connections)):
            connections[variant].send(seed)
            clocks[variant].append(connections[variant].recv())
        seed += 1
    for connection in connections.values():
        connection.send(None)
    return {variant: seconds(STOCK) / seconds(variant) for variant in VARIANTS}


if __name__ == "__main__":
    torch.set_num_threads(1)
    Image.init()
    print(json.dumps({pipeline: gains(sys.argv[1], pipeline) for pipeline in sys.argv[2:]}))
