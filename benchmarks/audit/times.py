"""The time of `audit` with its cell built: on 5,000 images, and on an index of a million.

It needs an idle machine.
"""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, corpus, timed

MATRIX = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\ndata: images\n"
IMAGES, INDEX = 5000, 1_000_000
LOADERS = f"""
from torch.utils.data import DataLoader
from folder import image_folder

def images(root):
    return DataLoader(image_folder(root).dataset, 16, shuffle=True, num_workers=2)

def index(root):
    loader = images(root)
    loader.dataset.samples *= {INDEX // IMAGES}
    return loader
"""
MOST_SECONDS = {"images": 60, "index": 90}


def make_project(work: Path) -> None:
    photos = sorted(corpus(ROOT / "matrix.lock", "scenes")["scenes"].iterdir())
    (work / "images/all").mkdir(parents=True)
    for number in range(IMAGES):
        shutil.copy(photos[number % len(photos)], work / f"images/all/{number}.jpg")
    for source in (ROOT / "matrix.lock", ROOT / "examples/loaders/folder.py"):
        shutil.copy(source, work)
    (work / "matrix.yaml").write_text(MATRIX)
    (work / "loaders.py").write_text(LOADERS)
    timed([*IMGMATRIX, "build"], work)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder))
        for name, most in MOST_SECONDS.items():
            for ranks in (1, 2):
                command = [*IMGMATRIX, "audit", "--json", f"--ranks={ranks}", f"loaders.py:{name}"]
                # With two ranks, it rightly finds that both read every sample.
                done = timed(command, Path(folder), statuses=(0,) if ranks == 1 else (1,))
                found = json.loads(done.output)
                read = f"{found['samples']:,} of {found['epoch_samples']:,} samples"
                card.check(f"{name}, --ranks {ranks}: {read}", done.seconds, "s", most=most)
    card.finish()


if __name__ == "__main__":
    main()
