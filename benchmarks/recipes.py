"""The best training recipe's gain, and whether the printed lines keep it in a plain script.

The script runs in virtual environments that are filled as the advice says. One has Pillow's wheel
and TurboLoader, and the other the exported Pillow-SIMD. Both take torch from a cell, since PyPI's
is 3 GB with CUDA.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from uv import find_uv_bin

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, corpus, timed
from harness.matrix.cells import PINNED_MALLOC
from harness.probe.catalog.backends import TRAIN
from harness.probe.catalog.recipes import RECIPES, REFERENCE

MATRIX = """
axes: {torch: latest+pypi, pillow: pillow==13.0.0}
include: [{pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0}]
suites: [recipes]
"""
BACKENDS = (REFERENCE, "fast-images", "fast-images-tuned", "simplejpeg-tuned", "pil-tuned")
TURNS = 60


def case(backend: str) -> str:
    return f"recipes/train/{backend}/500x375/t1"


def environment(folder: Path, cell_python: str, packages: list[str]) -> Path:
    """Make a virtual environment over a cell's stack, and install the packages in it."""
    subprocess.run(
        [cell_python, "-m", "venv", "--system-site-packages", "--without-pip", folder], check=True
    )
    python = folder / "bin/python"
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", str(python)]
    subprocess.run([*install, *packages], check=True)
    return python


def pasted_gains(work: Path, runs: list[tuple[Path, Path]]) -> list[float]:
    """Time each recipe's file in its Python, in turns. Return the gains over the first."""
    images = corpus(work / "matrix.lock", "scenes")["scenes"]
    script, variables = shutil.copy(ROOT / "benchmarks/pasted.py", work), os.environ | PINNED_MALLOC
    with ExitStack() as stack:
        before, *others = (
            stack.enter_context(
                subprocess.Popen(
                    [python, "-E", "-s", script, images, recipe],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=variables,
                    text=True,
                )
            )
            for python, recipe in runs
        )

        def seconds(process: "subprocess.Popen[str]") -> float:
            assert process.stdin
            assert process.stdout
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return [median(seconds(before) / seconds(other) for _ in range(TURNS)) for other in others]


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "matrix.yaml").write_text(MATRIX)
        shutil.copy(ROOT / "matrix.lock", work)

        def imgmatrix(*words: str) -> Any:
            return json.loads(
                timed([*IMGMATRIX, "--json", "--engine", "local", *words], work).output
            )

        run = imgmatrix("run", *(word for b in BACKENDS for word in ("--case", case(b))))
        best, (wheel_cell, fork) = run["recommendation"], run["cells"]
        rows = {(row["cell"], row["case"]): row for row in best["ranking"]}
        for backend in BACKENDS[1:]:
            row = rows[wheel_cell["id"], case(backend)]
            card.check(f"{backend} over classic PIL", 1 / row["ratio"], "x")
        card.check(f"the best, {best['case']}", 1 / best["ratio"], "x", least=2.5)
        card.check("  its largest difference", best["max_abs_diff"], "lvl", most=2)

        imgmatrix("export", "--fast-images")
        wheel = imgmatrix("export", fork["id"], "--wheel", "-o", "wheel")["wheel"]
        stock, simd = (
            environment(work / folder, wheel_cell["image"], packages)
            for folder, packages in (
                ("stock", ["pillow==13.0.0", "turboloader==2.39.0"]),
                ("simd", [str(work / wheel)]),
            )
        )
        printed = work / "printed.py"
        printed.write_text(next(step["code"] for step in best["steps"] if step["code"]))
        runs = [
            (stock, RECIPES[TRAIN][REFERENCE].path),
            (simd if best["cell"] == fork["id"] else stock, printed),
            (simd, RECIPES[TRAIN]["pil-tuned"].path),
            (stock, ROOT / "benchmarks/turboloader_recipe.py"),
        ]
        *gains, turboloader = pasted_gains(work, runs)
        for row, gain in zip((best, rows[fork["id"], case("pil-tuned")]), gains, strict=True):
            card.check(f"{row['case']}, pasted", gain, "x")
            card.check("  over the gain that was promised", gain * row["ratio"], "x", 1.1, 0.9)
        card.check("TurboLoader over classic PIL", turboloader, "x")
        card.check("  the best recipe over TurboLoader", gains[0] / turboloader, "x", least=1)
    card.finish()


if __name__ == "__main__":
    main()
