"""`check` beside webdataset, how its cost grows, and the sampler beside torch's."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Done, Scorecard, timed

PER_SHARD, REPEATS = 1000, 3
# It times its loop alone, while our time includes starting the command.
WEBDATASET = """
import glob, sys, time, webdataset
samples = webdataset.WebDataset(sorted(glob.glob(sys.argv[1] + "/*.tar")), shardshuffle=False)
start = time.perf_counter()
for _ in samples.decode("pil") if sys.argv[2:] else samples:
    pass
print(time.perf_counter() - start)
"""


def make_inputs(work: Path) -> None:
    from harness.data.corpus import Corpus
    from harness.packages.cache import Cache
    from harness.packages.download import Downloads
    from harness.packages.locking.lock import read_lock
    from harness.packages.locking.parts import CORPUS
    from harness.progress import Progress

    files = read_lock(ROOT / "matrix.lock").parts[CORPUS]
    sets = Corpus(files, Downloads(Cache.default(), Progress()), Progress())
    for name, folder in sets.folders(["scenes", "photos-64"]).items():
        images = [path.read_bytes() for path in sorted(folder.iterdir())]
        for count in (20_000,) if name == "scenes" else (10_000, 100_000):
            write_shards(work / f"{name}-{count}", images, count)


def write_shards(folder: Path, images: list[bytes], count: int) -> None:
    """With the pax headers that ShardWriter's fractional times bring."""
    folder.mkdir()
    for first in range(0, count, PER_SHARD):
        with tarfile.open(folder / f"{first:07}.tar", "w") as tar:
            for index in range(first, first + PER_SHARD):
                for field, data in (("cls", b"1"), ("jpg", images[index % len(images)])):
                    member = tarfile.TarInfo(f"{index:07}.{field}")
                    member.size, member.mtime = len(data), 1.5
                    tar.addfile(member, io.BytesIO(data))


def on_cores(count: int, job: Callable[[], float]) -> float:
    everything = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(everything)[:count])
    try:
        return median(job() for _ in range(REPEATS))
    finally:
        os.sched_setaffinity(0, everything)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # In a process of its own, since a command's peak begins at that of its parent.
        subprocess.run([sys.executable, "-m", "benchmarks.data", work], cwd=ROOT, check=True)

        def check(*arguments: str) -> Done:
            return timed([*IMGMATRIX, "check", *arguments], work)

        def theirs(*arguments: str) -> float:
            return float(timed([sys.executable, "-c", WEBDATASET, *arguments], work).output)

        photos = "scenes-20000"
        gain = on_cores(1, lambda: theirs(photos) / check(photos, "--no-decode").seconds)
        card.check("check --no-decode: as fast as webdataset, on one core", gain, "x", least=3)
        gain = on_cores(2, lambda: theirs(photos, "decode") / check(photos).seconds)
        card.check("check on two cores: as fast as webdataset with PIL", gain, "x", least=1.6)
        small, large = check("photos-64-10000"), check("photos-64-100000")
        growth = "check of 100,000 samples over that of 10,000"
        card.check(f"{growth}: time", large.seconds / small.seconds, "x", most=11)
        card.check(f"{growth}: memory", large.peak_mb / small.peak_mb, "x", most=1.5)

        for name in ("tests/cells/matrix.lock", "harness/multiscale.py", "benchmarks/in_cell.py"):
            shutil.copy(ROOT / name, work)
        (work / "matrix.yaml").write_text("axes: {torch: 2.13.0, pillow: pillow==13.0.0}")
        ratios = timed([*IMGMATRIX, "shell", "*", "--", "python", "in_cell.py"], work).output
        for inner, ratio in json.loads(ratios).items():
            card.check(f"our sampler's time over torch's, on a {inner}", ratio, "x", most=2)
    card.finish()


if __name__ == "__main__":
    make_inputs(Path(sys.argv[1])) if sys.argv[1:] else main()
