"""Write the images that the loaders read, in each form that they read. Usage: data.py FOLDER

Most loaders yield only an augmented image and its class. So the image itself tells truth.py what
happened to it. Blue is the image's number. Green is the same map of positions in every image, so
after a crop or a flip it shows the random draw. Red is noise.
"""

import io
import sys
import tarfile
from pathlib import Path

import numpy as np

IMAGES, CLASSES, SHARDS, SIDE = 192, 4, 12, 32
# The image that is cut short in damaged/.
DAMAGED = 150


def label_of(number: int) -> int:
    return number * CLASSES // IMAGES


def pixels_of(number: int) -> np.ndarray:
    rows, columns = np.indices((SIDE, SIDE)) * 16 // SIDE
    noise = np.random.default_rng(number).integers(0, 256, (SIDE, SIDE))
    return np.stack([noise, rows * 16 + columns, np.full_like(noise, number)], 2).astype(np.uint8)


def png_of(number: int) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels_of(number)).save(file, "PNG")
    return file.getvalue()


def write_shards(folder: Path, files: list[bytes]) -> None:
    folder.mkdir()
    for shard, numbers in enumerate(np.array_split(range(IMAGES), SHARDS)):
        with tarfile.open(folder / f"{shard:02}.tar", "w") as tar:
            for number in numbers:
                for field, content in (("png", files[number]), ("cls", b"%d" % label_of(number))):
                    member = tarfile.TarInfo(f"{number:03}.{field}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def write_parquet(folder: Path, files: list[bytes]) -> None:
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    columns = {"image": files, "label": [label_of(number) for number in range(IMAGES)]}
    table = datasets.Dataset.from_dict(columns, features)
    for shard in range(SHARDS):
        table.shard(SHARDS, shard).to_parquet(folder / f"{shard:02}.parquet")


def main(root: Path) -> None:
    files = [png_of(number) for number in range(IMAGES)]
    for number, content in enumerate(files):
        folder = root / "images" / f"class{label_of(number)}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:03}.png").write_bytes(content)
    (root / "pixels.bin").write_bytes(b"".join(pixels_of(n).tobytes() for n in range(IMAGES)))
    np.save(root / "labels.npy", [label_of(number) for number in range(IMAGES)])
    write_shards(root / "shards", files)
    write_parquet(root / "parquet", files)
    files[DAMAGED] = files[DAMAGED][:500]
    write_shards(root / "damaged", files)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
