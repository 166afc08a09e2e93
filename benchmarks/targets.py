"""The main job against its targets for time, disk and memory, from a clone with an empty cache.

It takes about twenty minutes. It has a cache and image names of its own, and removes them after.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from statistics import median
from typing import Any

import docker

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed


def main_job(card: Scorecard, work: Path, clone: Path) -> None:
    venv.create(work / "venv", with_pip=True)
    subprocess.run([work / "venv/bin/pip", "install", "--quiet", "nox"], check=True)
    nox = work / "venv/bin/nox"
    cold = timed([nox], clone, {"PIP_NO_CACHE_DIR": "1"})
    card.check("nox, empty cache", cold.seconds / 60, "min", most=10)
    card.check("peak memory of the host process, empty cache", cold.peak_mb, "MB", most=500)
    warm = timed([nox], clone)
    print(warm.output, file=sys.stderr)
    card.check("nox, images built", warm.seconds / 60, "min", most=5)
    card.check("peak memory of the host process, images built", warm.peak_mb, "MB", most=500)
    known_results(card, json.loads(timed([*IMGMATRIX, "report", "--json"], clone).output))
    card.check("nox -- --quick", timed([nox, "--", "--quick"], clone).seconds, "s", most=90)


def known_results(card: Scorecard, run: dict[str, Any]) -> None:
    def seconds(case: str, cell: str) -> float:
        cell = f"py3.11-torch.latest+pypi-{cell}"
        return float(
            next(r["seconds"] for r in run["results"] if (r["case"], r["cell"]) == (case, cell))
        )

    plain, resize = "pillow13.0.0-turbo3.2.0", "transforms/resize/2560x1600to320x200"
    gain = seconds(resize, plain) / seconds(resize, "simd12.1.1.post0-avx2-turbo3.2.0")
    card.check("resize: Pillow's time over Pillow-SIMD's with AVX2", gain, "x", least=5, most=7)
    decode = "transforms/decode-pil/500"
    loss = seconds(decode, "pillow13.0.0-ijg9e") / seconds(decode, plain)
    card.check("decode: IJG 9e's time over libjpeg-turbo's", loss, "x", least=1.5)
    large = [r for r in run["results"] if not 1 / 1.2 < r["ratio"] < 1.2]
    undecided = sum(r["verdict"] == "inconclusive" for r in large)
    card.check(
        f"of {len(large)} differences of 20% or more, with no verdict", undecided, "", most=0
    )


def small_jobs(card: Scorecard, clone: Path, cache: Path) -> None:
    for command, most in (("build", 3), ("list", 0.5)):
        timed([*IMGMATRIX, command], clone)
        seconds = median(timed([*IMGMATRIX, command], clone).seconds for _ in range(5))
        card.check(f"{command}, with nothing to do (median of 5)", seconds, "s", most=most)

    def add(cell: str) -> tuple[float, float]:
        """Lock, download, build and prove: the seconds, and the megabytes in images and cache."""
        matrix = clone / "matrix.yaml"
        matrix.write_text(matrix.read_text().replace("include:\n", f"include:\n  - {cell}\n"))
        before = disk_bytes(cache)
        seconds = timed([*IMGMATRIX, "build"], clone).seconds
        return seconds, (disk_bytes(cache) - before) / 1e6

    seconds, _ = add("{pillow: pillow==11.3.0, jpeg: bundled}")
    card.check("one more cell from a wheel", seconds, "s", most=10)
    seconds, size = add("{pillow: pillow==13.0.0, jpeg: libjpeg-turbo==3.0.0}")
    card.check("one more libjpeg for a Pillow already compiled", seconds, "s", most=15)
    card.check("one more libjpeg, in images and cache", size, "MB", most=20)


def disk_bytes(cache: Path) -> int:
    """Without conda-forge's index, which is fetched once for any number of cells."""
    layers = int(docker.from_env().df()["LayersSize"])
    files = (path for path in cache.rglob("*") if "repodata" not in path.parts)
    return layers + sum(path.lstat().st_size for path in files)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        clone, cache = work / "clone", work / "cache"
        os.environ.update(IMGMATRIX_CACHE=str(cache), IMGMATRIX_NAMESPACE=f"targets{os.getpid()}")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        try:
            main_job(card, work, clone)
            small_jobs(card, clone, cache)
        finally:
            timed([*IMGMATRIX, "prune"], clone)
    card.finish()


if __name__ == "__main__":
    main()
