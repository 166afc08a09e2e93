"""Hold the promises of `tune -- COMMAND` to plain training loops. It needs an idle machine.

    python -m benchmarks.tuning [answer] [stall] [busy] [waiting] [--python PATH]

answer: the time from the command to the answer, with an empty cache.
stall: the promised wait for data, against a loop with that step.
busy, waiting: the advised setting, against a grid of settings.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, corpus, timed

IMAGES, REPEATS, FINALISTS = 4096, 3, 3
# The seconds that a script waits before it makes its loader, as for a model and its weights.
SLOW_START = 5
# The step in seconds, and the options of the script.
STALLS = (
    (0.02, "--workers 0"),
    (0.06, "--workers 0"),
    (0.02, "--workers 2"),
    (0.15, "--workers 2"),
    (0.05, "--workers 2 --storage 0.01"),
)
GRIDS = {
    "busy": ("--workers 0", (1, 2, 3, 4, 8)),
    "waiting": ("--workers 4 --storage 0.02", (8, 12, 16, 24, 32, 48, 64)),
}
# It has nothing of imgmatrix in it. It prints the seconds for each batch of one epoch.
TRAIN = """
import argparse, time
from torch.utils.data import DataLoader
from torchvision import datasets, transforms as T

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("--workers", type=int, default=4)
parser.add_argument("--batch", type=int, default=32)
for name in ("--start", "--storage", "--step"):
    parser.add_argument(name, type=float, default=0)
args = parser.parse_args()

def read(path):
    time.sleep(args.storage)
    return datasets.folder.pil_loader(path)

time.sleep(args.start)
steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor()]
steps.append(T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
images = datasets.ImageFolder(args.data, T.Compose(steps), loader=read)
loader = DataLoader(images, args.batch, shuffle=True, num_workers=args.workers)
start = time.perf_counter()
for batch in loader:
    time.sleep(args.step)
print((time.perf_counter() - start) / len(loader))
"""


@dataclass(frozen=True)
class TrainingProject:
    python: Path
    images: Path
    folder: Path

    def command(self, options: str) -> list[str | Path]:
        return [self.python, "train.py", self.images, *options.split()]

    def tune(self, options: str, *own: str) -> tuple[Any, float]:
        """Tune the script as it is written, with an empty cache. Return the answer and its time."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        (self.folder / "train.py").write_text(TRAIN)
        command = [*IMGMATRIX, "tune", "--json", *own, "--", *self.command(options)]
        done = timed(command, self.folder, {"IMGMATRIX_CACHE": str(self.folder / "cache")})
        return json.loads(done.output)["tuning"], done.seconds

    def batch_seconds(self, options: str, variables: dict[str, str] | None = None) -> float:
        return float(timed(self.command(options), self.folder, variables).output)

    def apply(self, tuning: Any, options: str) -> str:
        """Apply the patch, and return the advised options."""
        if tuning["patch"]:
            subprocess.run(["git", "apply", tuning["patch"]], cwd=self.folder, check=True)
        return " ".join((options, *tuning["flags"]))


def answer(card: Scorecard, project: TrainingProject) -> None:
    for batch in (32, 256):
        tuning, seconds = project.tune(f"--start {SLOW_START} --batch {batch}", "--no-build")
        card.check(f"batches of {batch}: from the command to the answer", seconds, "s", most=90)
        card.check(f"batches of {batch}: starts of the command", tuning["starts"], "", most=2)
        card.check(f"batches of {batch}: the promised gain", 1 / tuning["gain"]["ratio"], "x")


def stall(card: Scorecard, project: TrainingProject) -> None:
    for step, options in STALLS:
        tuning, _ = project.tune(options, "--no-build", f"--step-time={step}s")
        for name in ("given", "best"):
            own = project.apply(tuning, options) if name == "best" else options
            variables = tuning["variables"] if name == "best" else {}
            loops = (
                project.batch_seconds(f"{own} --step {step}", variables) for _ in range(REPEATS)
            )
            real, promised = 1 - step / median(loops), tuning["stall"][name]
            what = f"{options}, {step * 1000:g} ms, {name}: {promised:.0%} waits, off by"
            card.check(what, 100 * abs(promised - real), "%", most=10)


def grid(card: Scorecard, project: TrainingProject, name: str) -> None:
    options, counts = GRIDS[name]
    tuning, seconds = project.tune(options, "--no-build")
    card.check(f"{name}: the time of tune", seconds, "s", most=90)
    size, best = tuning["batch_size"], tuning["best"]
    ordinary = size / project.batch_seconds(options)
    card.check(
        f"{name}: its rate over an epoch's", tuning["given"]["per_second"] / ordinary, "", 1.1, 0.9
    )

    advised = project.apply(tuning, options)

    def rate(workers: int) -> float:
        own = f"{advised} --workers {workers}"
        return float(size / project.batch_seconds(own, tuning["variables"]))

    # The best of many single epochs is lucky, so the top of the grid is timed again, in turns.
    top = list(dict.fromkeys([best["workers"], *sorted(counts, key=rate)[-FINALISTS:]]))
    again = [rate(workers) for workers in top * REPEATS]
    rates = [median(again[place :: len(top)]) for place in range(len(top))]
    what = f"{name}: its {top[0]} workers over the grid's {top[rates.index(max(rates))]}"
    card.check(what, rates[0] / max(rates), "", least=0.95)
    card.check(f"{name}: its promise over that", best["per_second"] / rates[0], "", 1.1, 0.9)


def make_images(folder: Path) -> Path:
    photos = sorted(corpus(ROOT / "matrix.lock", "scenes")["scenes"].iterdir())
    (folder / "all").mkdir(parents=True)
    for number in range(IMAGES):
        shutil.copy(photos[number % len(photos)], folder / f"all/{number}.jpg")
    return folder


def make_venv(folder: Path) -> Path:
    uv, python = (sys.executable, "-m", "uv"), folder / "bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "torchvision"], check=True)
    return python


def main() -> None:
    names = ["answer", "stall", *GRIDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Some of {', '.join(names)}.")
    parser.add_argument("--python", type=Path, help="A Python that has torchvision.")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        python = options.python.absolute() if options.python else make_venv(work / "venv")
        project = TrainingProject(python, make_images(work / "images"), work / "project")
        for name in options.names or names:
            if name in GRIDS:
                grid(card, project, name)
            else:
                {"answer": answer, "stall": stall}[name](card, project)
    card.finish()


if __name__ == "__main__":
    main()
