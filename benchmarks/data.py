"""`check` beside webdataset, how its cost grows, and the sampler beside torch's."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Done, Scorecard, corpus, timed

PER_SHARD, REPEATS = 1000, 3
# All the photographs are scanned, and the first of them are also decoded.
PHOTOS, DECODED, FEW, MANY = 20_000, 8000, 10_000, 100_000
# It times its loop alone, while our time includes starting the command.
WEBDATASET = """
import sys, time, webdataset
samples = webdataset.WebDataset(sys.argv[1], shardshuffle=False)
start = time.perf_counter()
for _ in samples.decode("pil") if sys.argv[2:] else samples:
    pass
print(time.perf_counter() - start)
"""


def make_inputs(work: Path) -> None:
    for name, folder in corpus(ROOT / "tests/cells/matrix.lock", "scenes", "photos-64").items():
        images = [path.read_bytes() for path in sorted(folder.iterdir())]
        if name == "scenes":
            write_forms(work / name, images, PHOTOS, all_forms=False)
        else:
            for count in (FEW, MANY):
                write_forms(work / f"small-{count}", images, count, all_forms=True)


def write_forms(folder: Path, images: list[bytes], count: int, all_forms: bool) -> None:
    """Write the same samples as tars and as zips, and in the other forms if asked."""
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    for first in range(0, count, PER_SHARD):
        indices, stem = range(first, first + PER_SHARD), f"{folder}/{first // PER_SHARD:03}"
        photos = {index: images[index % len(images)] for index in indices}
        members = [
            (f"{index:07}.{field}", data)
            for index, photo in photos.items()
            for field, data in (("cls", b"1"), ("jpg", photo))
        ]
        folder.mkdir(exist_ok=True)
        write_tar(f"{stem}.tar", members)
        if not all_forms and first >= DECODED:
            continue
        for ending, method in (("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED)):
            with zipfile.ZipFile(f"{stem}.{ending}.zip", "w", method) as archive:
                for name, data in members:
                    archive.writestr(name, data)
        if all_forms:
            Path(f"{stem}.tar.zst").write_bytes(zstd.compress(Path(f"{stem}.tar").read_bytes()))
            Path(f"{stem}.files").mkdir()
            for index, photo in photos.items():
                Path(f"{stem}.files/{index}.jpg").write_bytes(photo)
    if all_forms:
        dotted = ((f"cat.{index}.jpg", images[index % len(images)]) for index in range(count))
        write_tar(f"{folder}/dotted.tgz", dotted)


def write_tar(path: str, members: Iterable[tuple[str, bytes]]) -> None:
    """Write a tar with the pax headers that ShardWriter's fractional times bring."""
    with tarfile.open(path, "w") as tar:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1.5
            tar.addfile(member, io.BytesIO(data))


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Serve a folder on the loopback address, and yield the address."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *details: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def forms(folder: str, count: int, address: str = "") -> dict[str, str]:
    """Return the pattern of each form of a folder's first samples."""
    stems = f"{folder}/{{000..{count // PER_SHARD - 1:03}}}"
    return {
        "tars": f"{stems}.tar",
        "pipes": f"pipe:cat {stems}.tar",
        "stored zips": f"{stems}.stored.zip",
        "deflated zips": f"{stems}.deflated.zip",
        ".tar.zst": f"{stems}.tar.zst",
        "http": f"{address}/{stems}.tar",
        "folders": f"{stems}.files",
        "one tar of dotted names": f"{folder}/dotted.tgz",
    }


def on_cores(count: int, job: Callable[[], float]) -> float:
    everything = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(everything)[:count])
    try:
        return median(job() for _ in range(REPEATS))
    finally:
        os.sched_setaffinity(0, everything)


def check(work: Path, *arguments: str) -> Done:
    return timed([*IMGMATRIX, "check", *arguments], work)


def measure_speed(work: Path, card: Scorecard) -> None:
    patterns, everything = forms("scenes", DECODED), forms("scenes", PHOTOS)["tars"]

    def ours(*arguments: str) -> float:
        return check(work, *arguments).seconds

    def theirs(*arguments: str) -> float:
        return float(timed([sys.executable, "-c", WEBDATASET, *arguments], work).output)

    def over_tars(form: str) -> float:
        return ours(patterns[form]) / ours(patterns["tars"])

    gain = on_cores(1, lambda: theirs(everything) / ours(everything, "--no-decode"))
    card.check("check --no-decode: as fast as webdataset, on one core", gain, "x", least=3)
    gain = on_cores(2, lambda: theirs(patterns["tars"], "decode") / ours(patterns["tars"]))
    card.check("check on two cores: as fast as webdataset with PIL", gain, "x", least=3)
    for form in ("pipes", "stored zips", "deflated zips"):
        cost = on_cores(2, partial(over_tars, form))
        card.check(f"check of {form}: time over that of local tars", cost, "x", most=1.3)


def measure_growth(work: Path, card: Scorecard) -> None:
    with serving(work) as address:
        few, many = (forms(f"small-{count}", count, address) for count in (FEW, MANY))
        for form in few:
            small, large = check(work, few[form]), check(work, many[form])
            growth = f"ten times the samples, as {form}"
            card.check(f"{growth}: time", large.seconds / small.seconds, "x", most=11)
            card.check(f"{growth}: memory", large.peak_mb / small.peak_mb, "x", most=1.5)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # In a process of its own, since a command's peak begins at that of its parent.
        subprocess.run([sys.executable, "-m", "benchmarks.data", work], cwd=ROOT, check=True)
        measure_speed(work, card)
        measure_growth(work, card)
        for name in ("tests/cells/matrix.lock", "harness/multiscale.py", "benchmarks/in_cell.py"):
            shutil.copy(ROOT / name, work)
        (work / "matrix.yaml").write_text("axes: {torch: 2.13.0, pillow: pillow==13.0.0}")
        ratios = timed([*IMGMATRIX, "shell", "*", "--", "python", "in_cell.py"], work).output
        for inner, ratio in json.loads(ratios).items():
            card.check(f"our sampler's time over torch's, on a {inner}", ratio, "x", most=2)
    card.finish()


if __name__ == "__main__":
    make_inputs(Path(sys.argv[1])) if sys.argv[1:] else main()
