"""`tune` against ordinary epochs and a full grid, for a busy and for a waiting loader.

Name `busy` or `waiting` to run only that one. It needs an idle machine.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, corpus, timed

MATRIX = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\ndata: images\n"
IMAGES, REPEATS, FINALISTS = 1024, 3, 3
WORKERS = {"busy": (1, 2, 3, 4, 8), "waiting": (8, 12, 16, 24, 32, 48, 64)}
LOADERS = """
import time
from torch.utils.data import DataLoader
from torchvision.datasets.folder import pil_loader
from folder import image_folder

def busy(root):
    return image_folder(root)

def from_storage(path):
    time.sleep(0.02)
    return pil_loader(path)

def waiting(root):
    dataset = image_folder(root).dataset
    dataset.loader = from_storage
    return DataLoader(dataset, 16, shuffle=True, num_workers=4)
"""
# A plain script, with nothing of imgmatrix in it. It prints the rate of one epoch of each setting.
EPOCHS = """
import json, sys, time, torch, loaders
written, rates = getattr(loaders, sys.argv[1])("images"), []
for setting in json.loads(sys.argv[2]):
    loader = written
    if setting:
        workers, threads, prefetch = setting
        loader = torch.utils.data.DataLoader(
            written.dataset, 16, True, num_workers=workers, prefetch_factor=prefetch,
            worker_init_fn=lambda _: torch.set_num_threads(threads),
        )
    start = time.perf_counter()
    rates.append(sum(len(labels) for _, labels in loader) / (time.perf_counter() - start))
print(json.dumps(rates))
"""

Setting = tuple[int, int, int | None]


def make_project(work: Path) -> None:
    photos = sorted(corpus(ROOT / "matrix.lock", "scenes")["scenes"].iterdir())
    (work / "images/all").mkdir(parents=True)
    for number in range(IMAGES):
        shutil.copy(photos[number % len(photos)], work / f"images/all/{number}.jpg")
    for source in (ROOT / "matrix.lock", ROOT / "examples/loaders/folder.py"):
        shutil.copy(source, work)
    for name, text in (("matrix.yaml", MATRIX), ("loaders.py", LOADERS), ("epochs.py", EPOCHS)):
        (work / name).write_text(text)
    timed([*IMGMATRIX, "build"], work)


def epochs(work: Path, name: str, settings: list[Setting | None]) -> list[float]:
    command = [*IMGMATRIX, "shell", "*", "--", "python", "epochs.py", name, json.dumps(settings)]
    rates: list[float] = json.loads(timed(command, work).output)
    return rates


def score(card: Scorecard, work: Path, name: str) -> None:
    done = timed([*IMGMATRIX, "tune", "--json", f"loaders.py:{name}"], work)
    tuning = json.loads(done.output)["tuning"]
    given, best = tuning["given"], tuning["best"]
    ordinary = median(epochs(work, name, [None] * REPEATS))
    card.check(f"{name}: an ordinary epoch", ordinary, "/s")
    card.check(f"{name}: tune's rate over it", given["per_second"] / ordinary, "", 1.1, 0.9)

    grid = [(w, *rest) for w in WORKERS[name] for rest in ((1, 2), (1, 4), (2, 2))]
    once = dict(zip(grid, epochs(work, name, [*grid]), strict=True))
    advised = best["workers"], best["threads"] or 1, best["prefetch"]
    # The best of many single epochs is lucky, so the top of the grid is timed again, in turns.
    top = list(dict.fromkeys([advised, *sorted(grid, key=once.__getitem__)[-FINALISTS:]]))
    again = epochs(work, name, [*top] * REPEATS)
    rates = [median(again[place :: len(top)]) for place in range(len(top))]
    what = f"{name}: its {advised} over the grid's {top[rates.index(max(rates))]}"
    card.check(what, rates[0] / max(rates), "", least=0.95)
    card.check(
        f"{name}: the rate it promised, over that", best["per_second"] / rates[0], "", 1.1, 0.9
    )
    card.check(f"{name}: the time of tune", done.seconds, "s", most=120)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder))
        for name in sys.argv[1:] or WORKERS:
            score(card, Path(folder), name)
    card.finish()


if __name__ == "__main__":
    main()
