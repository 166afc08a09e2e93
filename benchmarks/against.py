"""`run --against` on one cell and three scripts: its time, and its verdicts on harmless edits."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed

GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.test")
MATRIX = """\
axes: {pillow: pillow==13.0.0}
suites: []
python_path: [src]
scripts: [decode.py, resize.py, normalize.py]
"""
LIBRARY = """\
import io
import numpy as np
from PIL import Image

SIZE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

def decode(data):
    return Image.open(io.BytesIO(data)).convert("RGB")

def resize(image):
    return image.resize((SIZE, SIZE), Image.BILINEAR)

def normalize(image):
    pixels = np.asarray(image, np.float32) / 255
    return (pixels - MEAN) / STD
"""
START = "import steps\nDATA = open('photo.jpg', 'rb').read()\nIMAGE = steps.decode(DATA)\n"
FILES = {
    "matrix.yaml": MATRIX,
    "src/steps.py": LIBRARY,
    "decode.py": START + "def run():\n    return steps.decode(DATA)\n",
    "resize.py": START + "def run():\n    return steps.resize(IMAGE)\n",
    "normalize.py": START + "def run():\n    return steps.normalize(IMAGE)\n",
}
# Each replaces a text in a file.
EDITS = (
    ("src/steps.py", "import io", '"""The steps of our loader."""\nimport io'),
    ("src/steps.py", "pixels", "scaled"),
    ("src/steps.py", "SIZE = 224", "SIZE = 7 * 32"),
    ("src/steps.py", "Image.BILINEAR", "Image.Resampling.BILINEAR"),
    ("src/steps.py", "def decode(data):", "def decode(data: bytes) -> Image.Image:"),
    ("src/steps.py", "(SIZE, SIZE)", "(SIZE,) * 2"),
    ("src/steps.py", "import io", "import io, json, logging"),
    ("src/steps.py", "def resize", "def unused(x):\n    return x\n\ndef resize"),
    ("src/steps.py", "def resize(image):", "def resize(image):\n    assert image.width"),
    ("src/steps.py", 'convert("RGB")', 'convert(mode="RGB")'),
    ("src/steps.py", "/ 255", "/ 255.0"),
    ("src/steps.py", "image, np.float32", 'image, dtype="float32"'),
    ("src/steps.py", "    ", "\t"),
    ("src/steps.py", "\n", "\r\n"),
    ("decode.py", "DATA", "CONTENT"),
    ("decode.py", "return steps.decode(DATA)", "image = steps.decode(DATA)\n    return image"),
    ("resize.py", "def run():", "def run():\n    # Bilinear, as in training."),
    ("normalize.py", "import steps", "import sys\nimport steps"),
    ("matrix.yaml", "decode.py, resize.py", "resize.py, decode.py"),
    ("matrix.yaml", "suites: []", "# Only our own code.\nsuites: []"),
)


def main() -> None:
    """An argument limits the number of edits."""
    card, edits = Scorecard(), EDITS[: int(sys.argv[1]) if sys.argv[1:] else None]
    with tempfile.TemporaryDirectory() as folder:
        work, seconds, red = Path(folder), [], 0
        (work / "src").mkdir()
        for name, text in FILES.items():
            (work / name).write_text(text)
        shutil.copy(ROOT / "matrix.lock", work)
        shutil.copy(ROOT / "tests/regressions/scene_large.jpg", work / "photo.jpg")
        timed([*IMGMATRIX, "build"], work)
        for words in (("init", "--quiet"), ("add", "."), ("commit", "--message=start")):
            timed([*GIT, *words], work)
        for name, old, new in edits:
            assert old in FILES[name]
            (work / name).write_text(FILES[name].replace(old, new))
            done = timed([*IMGMATRIX, "run", "--against", "HEAD", "--json"], work, statuses=(0, 1))
            (work / name).write_text(FILES[name])
            seconds.append(done.seconds)
            if not (gate := json.loads(done.output)["gate"])["passed"]:
                print(f"{new!r} is red: {gate['regressions'] + gate['unchecked']}", file=sys.stderr)
                red += 1
    card.check("run --against, images built: median", median(seconds), "s", most=60)
    card.check("run --against, images built: longest", max(seconds), "s", most=60)
    card.check(f"red among {len(edits)} harmless edits", red, "", most=0)
    card.finish()


if __name__ == "__main__":
    main()
