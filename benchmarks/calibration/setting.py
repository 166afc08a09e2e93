"""The folder in which calibration runs, and cells that are alike but for paths and variables."""

import json
import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import stdev
from typing import Any

from benchmarks.common import IMGMATRIX, ROOT, Done, timed
from harness.data.corpus import Corpus
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import CORPUS
from harness.progress import Progress
from harness.results import store

WORKLOADS = ("decode", "shrink", "enlarge", "blur", "png")
BASE_UNITS = 20
TORCH_CELL = {"torch": "2.13.0", "pillow": "pillow==13.0.0"}


class Setting:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self._random = random.Random(seed)
        downloads = Downloads(Cache.default(), Progress())
        corpus = Corpus(read_lock(ROOT / "matrix.lock").parts[CORPUS], downloads, Progress())
        for name, images in corpus.folders(["photos-500", "scenes"]).items():
            shutil.copytree(images, folder / name)
        shutil.copy(Path(__file__).with_name("reference.py"), folder)
        self.scripts = folder / "scripts"
        self.scripts.mkdir()
        shutil.copy(folder / "photos-500/coffee.jpg", self.scripts / "photo.jpg")
        shutil.copy(Path(__file__).with_name("work.py"), self.scripts)
        for name in WORKLOADS:
            script = (
                f"import work\n\nunits = work.workload({name!r})\n\n\ndef run():\n    units()\n"
            )
            (self.scripts / f"{name}.py").write_text(script)

    def variables(self, units: int = BASE_UNITS) -> dict[str, str]:
        """Other lengths each time, since those are what move the heap and the stack."""
        draw = self._random.randint
        paths = ("/" + "p" * draw(3, 80) for _ in range(draw(1, 4)))
        padding = {f"PADDING_{number}": "x" * draw(1, 600) for number in range(draw(0, 6))}
        return {"UNITS": str(units), "PYTHONPATH": ":".join(paths), **padding}

    def write_matrix(self, matrix: Mapping[str, Any]) -> None:
        """Matrices with torch and without keep a lock each, so that no run has to resolve."""
        path = self.folder / ("torch.yaml" if "torch" in matrix["axes"] else "pillow.yaml")
        if not path.exists():
            shutil.copy(ROOT / "tests/cells/matrix.lock", path.with_suffix(".lock"))
        path.write_text(json.dumps(matrix))
        self._matrix = path

    def imgmatrix(self, *arguments: str) -> Done:
        return timed([*IMGMATRIX, "-f", self._matrix, *arguments], self.folder)

    def planted(self, units: Sequence[int], workloads: Sequence[str]) -> Path:
        """Write a matrix with a cell for each number of units. The first is the baseline."""
        envs = {f"e{index}.{count}": self.variables(count) for index, count in enumerate(units)}
        scripts = [f"scripts/{name}.py" for name in workloads]
        axes = {"pillow": "pillow==13.0.0", "env": envs}
        self.write_matrix({"axes": axes, "suites": [], "scripts": scripts})
        return self._matrix

    def run(self, *arguments: str) -> tuple[list[dict[str, Any]], float]:
        """The results of `imgmatrix run`, and its wall time."""
        done = self.imgmatrix("run", "--json", *arguments)
        return json.loads(done.output)["results"], done.seconds

    def block_spreads(self) -> list[float]:
        """For each cell and case of the last run, the standard deviation of its log CPU times."""
        blocks = store.read(self.folder / "results").blocks.values()
        return [
            stdev(t for spell in own.values() for t in spell.log_times("cpu")) for own in blocks
        ]


def true_ratio(result: Mapping[str, Any]) -> float:
    return int(result["cell"].rpartition(".")[2]) / BASE_UNITS


def comparisons(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the comparisons that were timed. A verdict from the same code is no evidence."""
    return [r for r in results if r["cell"] != r["against"] and r["timed_in"] == r["cell"]]
