"""The best training recipe's gain, and whether the printed lines keep it in a plain script.

The script runs in virtual environments that pip fills as the advice says. One has Pillow's wheel,
and the other the exported Pillow-SIMD. Both take torch from a cell, since PyPI's is 3 GB with CUDA.
"""

import json
import os
import shlex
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
# The best of all is among the first two. The last runs Pillow, so it shows the wheel's own gain.
BACKENDS = (REFERENCE, "simplejpeg-tuned", "torchvision-tuned", "pil-tuned")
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


def pasted_gains(work: Path, pythons: list[Path], recipes: list[str]) -> list[float]:
    """Time the first recipe in the first environment, and the others in the second, in turns."""
    files = [work / f"recipe{number}.py" for number in range(len(recipes))]
    for file, code in zip(files, recipes, strict=True):
        file.write_text(code)
    images = corpus(work / "matrix.lock", "scenes")["scenes"]
    script, variables = shutil.copy(ROOT / "benchmarks/pasted.py", work), os.environ | PINNED_MALLOC
    with ExitStack() as stack:
        before, after = (
            stack.enter_context(
                subprocess.Popen(
                    [python, "-I", script, images, *own],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=variables,
                    text=True,
                )
            )
            for python, own in zip(pythons, (files[:1], files[1:]), strict=True)
        )

        def seconds(process: "subprocess.Popen[str]", number: int) -> float:
            assert process.stdin
            assert process.stdout
            print(number, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return [
            median(seconds(before, 0) / seconds(after, number) for _ in range(TURNS))
            for number in range(len(recipes) - 1)
        ]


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
        what = f"{best['case']} over classic PIL"
        card.check(what, 1 / best["ratio"], "x", least=2)
        card.check("  its largest difference", best["max_abs_diff"], "lvl", most=2)

        wheel = imgmatrix("export", fork["id"], "--wheel", "-o", "wheel")["wheel"]
        commands = (line for step in best["steps"] for line in step["commands"])
        needed = [shlex.split(line)[-1] for line in commands if line.startswith("pip install")]
        pythons = [
            environment(work / folder, wheel_cell["image"], packages)
            for folder, packages in (
                ("before", ["pillow==13.0.0"]),
                ("after", [str(work / wheel), *needed]),
            )
        ]
        printed = next(step["code"] for step in best["steps"] if step["code"])
        recipes = [RECIPES[TRAIN][REFERENCE].code, printed, RECIPES[TRAIN]["pil-tuned"].code]
        with_wheel = next(
            row
            for row in best["ranking"]
            if (row["cell"], row["case"]) == (fork["id"], case("pil-tuned"))
        )
        for row, gain in zip((best, with_wheel), pasted_gains(work, pythons, recipes), strict=True):
            card.check(f"{row['case']}, pasted, with the wheel", gain, "x")
            card.check("  over the gain that was promised", gain * row["ratio"], "x", 1.1, 0.9)
    card.finish()


if __name__ == "__main__":
    main()
