"""`upgrade` on timm's training loader, whose RandAugment raises on rare samples under Pillow 13.

    python -m benchmarks.upgrading_timm [REPEATS] [--images N] [options of upgrade]

It uses the usual cache, so only the first run builds the environments.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.common import IMGMATRIX, Scorecard, timed

# timm 1.0.32 no longer asks Pillow for 0 bits. Until then, about one sample in 630 did.
PACKAGES = "torch==2.16.0\ntorchvision==0.29.2\ntimm==1.0.31\n"
CULPRIT = ("error", "pillow", "13.0.0")
LOADER = """\
from timm.data import create_dataset, create_loader


def make_loader(root):
    return create_loader(
        create_dataset("", root),
        input_size=(3, 224, 224),
        batch_size=32,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        num_workers=2,
        use_prefetcher=False,
    )
"""


def write_images(folder: Path, count: int) -> None:
    """Each call writes other images, in other classes. So no repeat is a copy of another."""
    for number in range(count):
        path = folder / f"class{random.randrange(10)}" / f"{number:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.frombytes("RGB", (20, 15), random.randbytes(900))
        coarse.resize((320, 240), Image.Resampling.BICUBIC).save(path)


def upgrade(folder: Path, images: int, more: list[str]) -> tuple[bool, float]:
    write_images(folder / "data", images)
    (folder / "loader.py").write_text(LOADER)
    (folder / "old.txt").write_text(f"{PACKAGES}pillow==12.3.0\n")
    (folder / "new.txt").write_text(f"{PACKAGES}pillow==13.0.0\n")
    options = ["--loader", "loader.py:make_loader", "--data", "data", "--json", *more]
    done = timed([*IMGMATRIX, "upgrade", "old.txt", "new.txt", *options], folder, statuses=(0, 1))
    rows = json.loads(done.output)["culprits"]
    named = [(row["kind"], row["package"], row["after"]) for row in rows]
    print(f"{images} images, {done.seconds:.0f} s: {named or 'nothing was named'}", flush=True)
    return CULPRIT in named and all(row["package"] == "pillow" for row in rows), done.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", nargs="?", type=int, default=5)
    parser.add_argument("--images", type=int, default=1000)
    options, more = parser.parse_known_args()
    results = []
    for repeat in range(options.repeats):
        # The audit's seed is fixed. Another number of images gives it other draws.
        with tempfile.TemporaryDirectory() as folder:
            results.append(upgrade(Path(folder), options.images + 97 * repeat, more))
    card = Scorecard()
    named = sum(is_named for is_named, _ in results)
    card.check("upgrades that name Pillow 13.0.0", named, "", least=options.repeats)
    card.check("  the quickest of them", min(seconds for _, seconds in results), "s")
    card.finish()


if __name__ == "__main__":
    main()
