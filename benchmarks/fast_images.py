"""What `fast_images.install()` gains in usual loaders, as CPU time against Pillow's wheel.

usage: fast_images.py [PYTHON], where PYTHON has torch and timm. Without it, a cell is built.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, corpus, timed
from harness.matrix.cells import PINNED_MALLOC
from harness.packages.turbojpeg import LIBRARY_NAME

MATRIX = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\npackages: [timm]\nsuites: []"
TARGETS = {"ImageNet": 2.3, "evaluation": 2.3, "detection": 2.3, "RandAugment": 1.6}
TARGETS["ten crops"] = 1.7
# No loader may be slower than this, on any images.
NO_LOSS = 0.95
# The targets are for a loader as users run it: in a worker, with glibc's usual malloc.
USUAL = "one worker"
CONDITIONS = {
    USUAL: {"WORKERS": "1"},
    "no worker": {"WORKERS": "0"},
    "malloc settings": {"WORKERS": "1", **PINNED_MALLOC},
}
SETS = {
    "500x375": "varied-scenes",
    "2560x1600": "varied-large",
    "160x160": "varied-scenes-160",
    "32x32": "varied-scenes-32",
}


def image_folders(work: Path) -> dict[str, Path]:
    """Lay out each set of images as ImageFolder wants it."""
    sets = corpus(ROOT / "matrix.lock", *SETS.values())
    for size, name in SETS.items():
        (work / size).mkdir()
        (work / size / "class").symlink_to(sets[name])
    (work / "PNG/class").mkdir(parents=True)
    for path in sorted(sets[SETS["500x375"]].iterdir())[:32]:
        with Image.open(path) as image:
            image.save(work / f"PNG/class/{path.stem}.png")
    return {name: work / name for name in (*SETS, "PNG")}


def build_cell(work: Path) -> str:
    (work / "matrix.yaml").write_text(MATRIX)
    shutil.copy(ROOT / "matrix.lock", work)
    done = timed([*IMGMATRIX, "--json", "--engine", "local", "build"], work)
    return str(json.loads(done.output)["cells"][0]["image"])


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        python = sys.argv[1] if sys.argv[1:] else build_cell(work)
        timed([*IMGMATRIX, "export", "--fast-images"], work)
        folders, library = image_folders(work), {"FAST_IMAGES_TURBOJPEG": str(work / LIBRARY_NAME)}

        def measure(images: str, pipelines: list[str], condition: str = USUAL) -> None:
            script, variables = ROOT / "benchmarks/fast_loaders.py", library | CONDITIONS[condition]
            done = timed([python, "-P", script, folders[images], *pipelines], work, variables)
            for pipeline, gains in json.loads(done.output).items():
                what = f"{pipeline}, {images}, {condition}"
                target = (
                    TARGETS.get(pipeline) if (images, condition) == ("500x375", USUAL) else None
                )
                card.check(what, gains.pop("fast"), "x", least=target or NO_LOSS)
                for variant, gain in gains.items():
                    card.check(f"  {what}, {variant}", gain, "x", least=NO_LOSS)

        plain = ["np.array", "no resize"]
        measure("500x375", list(TARGETS))
        measure("500x375", [*TARGETS, "DETR", *plain], "no worker")
        measure("500x375", ["ImageNet", "detection"], "malloc settings")
        for images in ("2560x1600", "160x160", "32x32", "PNG"):
            # A loss shows best with no worker, whose copying takes the same time in each variant.
            measure(images, ["ImageNet", "evaluation", *plain], "no worker")
    card.finish()


if __name__ == "__main__":
    main()
