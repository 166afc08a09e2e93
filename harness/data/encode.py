"""Write one set of the corpus. It runs in a process of its own, on the pinned Pillow.

usage: encode.py PILLOW_FOLDER SCIKIT_IMAGE_WHEEL SET FOLDER
"""

import io
import itertools
import random
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

PHOTOGRAPHS = ("rocket.jpg", "chelsea.png", "coffee.png", "retina.jpg", "hubble_deep_field.jpg")
QUALITY = 90
SCENE = (500, 375)
LARGE = (2560, 1600)
SHARDS, SAMPLES_PER_SHARD = 2, 20
VARIED_IMAGES = 128


def jpeg(image: Any, quality: int = QUALITY) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()


def mosaic(photos: list[Any], seed: int = 0) -> Any:
    """Photographs side by side at their own resolution. An enlarged one would decode too easily."""
    from PIL import Image

    canvas = Image.new("RGB", LARGE)
    tile = (320, 400)
    large_enough = itertools.cycle(photo for photo in photos if photo.height >= tile[1])
    places = random.Random(seed)
    for left, top in itertools.product(range(0, LARGE[0], tile[0]), range(0, LARGE[1], tile[1])):
        photo = next(large_enough)
        x, y = places.randint(0, photo.width - tile[0]), places.randint(0, photo.height - tile[1])
        canvas.paste(photo.crop((x, y, x + tile[0], y + tile[1])), (left, top))
    return canvas


def crop(photos: list[Any], size: tuple[int, int], number: int) -> Any:
    """A random part of a photograph, with from half to all of its sides, at this size."""
    from PIL import Image, ImageOps

    photo, draw = photos[number % len(photos)], random.Random(number)
    width, height = (round(side * draw.uniform(0.5, 1)) for side in photo.size)
    x, y = draw.randint(0, photo.width - width), draw.randint(0, photo.height - height)
    return ImageOps.fit(photo.crop((x, y, x + width, y + height)), size, Image.Resampling.LANCZOS)


def write_shards(images: list[bytes], folder: Path) -> None:
    for shard in range(SHARDS):
        with tarfile.open(
            folder / f"corpus-{shard:06}.tar", "w", format=tarfile.USTAR_FORMAT
        ) as tar:
            for index in range(shard * SAMPLES_PER_SHARD, (shard + 1) * SAMPLES_PER_SHARD):
                label = index % len(images)
                for field, data in (("cls", str(label).encode()), ("jpg", images[label])):
                    member = tarfile.TarInfo(f"{index:07}.{field}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def main(pillow: str, wheel: str, name: str, destination: str) -> None:
    sys.path.insert(0, pillow)
    from PIL import Image, ImageOps

    folder = Path(destination)
    with zipfile.ZipFile(wheel) as archive:
        photos = [Image.open(archive.open(f"skimage/data/{n}")).convert("RGB") for n in PHOTOGRAPHS]
    kind, _, side = name.removeprefix("varied-").partition("-")
    size = (int(side), int(side)) if side else SCENE
    if name.startswith("varied-"):
        for number in range(VARIED_IMAGES):
            image = mosaic(photos, number) if kind == "large" else crop(photos, size, number)
            (folder / f"{number:03}.jpg").write_bytes(jpeg(image))
    elif kind == "large":
        canvas = mosaic(photos)
        canvas.save(folder / "large.ppm")
        (folder / "large.jpg").write_bytes(jpeg(canvas))
    elif kind == "random":
        noise = Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1]))
        (folder / "random.jpg").write_bytes(jpeg(noise, quality=75))
    else:
        images = [jpeg(ImageOps.fit(photo, size, Image.Resampling.LANCZOS)) for photo in photos]
        if kind == "shards":
            write_shards(images, folder)
            return
        for source, data in zip(PHOTOGRAPHS, images, strict=True):
            (folder / source).with_suffix(".jpg").write_bytes(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
