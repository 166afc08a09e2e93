"""TurboLoader in the shape of a recipe, for pasted.py. It reads the same images from a tar file."""

import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import turboloader

BATCH, COPIES = 50, 400


def images() -> Iterator[Any]:
    with tempfile.NamedTemporaryFile(suffix=".tar") as file:
        with tarfile.open(file.name, "w", format=tarfile.USTAR_FORMAT) as tar:
            for number, path in enumerate(sorted(Path(sys.argv[1]).iterdir()) * COPIES):
                tar.add(path, f"{number:06}.jpg")
        loader = turboloader.DataLoader(
            file.name,
            batch_size=BATCH,
            num_workers=1,
            image_size=224,
            output_format="pytorch",
            transform=turboloader.ImageNetNormalize(),
            train_aug=True,
        )
        while True:
            for batch, _ in loader:
                yield from batch


IMAGES = images()


def load(path: str) -> Any:
    return next(IMAGES)
