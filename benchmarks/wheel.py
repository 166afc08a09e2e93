"""The exported wheel against its targets: its size, and its speed beside the cell's."""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed

MATRIX = "axes: {pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0}\nsuites: []\n"
# It runs in the cell, and installs the wheel beside it. The two Pythons take turns.
COMPARE = """
import json, statistics, subprocess, sys, tempfile, venv
WORK = '''
import io, sys, time
from PIL import Image
image = Image.merge("RGB", [Image.effect_noise((200, 150), 60) for _ in "RGB"]).resize((1600, 1200))
image.save(jpeg := io.BytesIO(), "JPEG")
image.resize((500, 375)).save(png := io.BytesIO(), "PNG")
work = {
    "decode JPEG": lambda: Image.open(jpeg).load(),
    "decode PNG": lambda: Image.open(png).load(),
    "resize": lambda: image.resize((224, 224), Image.BILINEAR),
}
for line in sys.stdin:
    call, start = work[line.strip()], time.process_time()
    for _ in range(5):
        call()
    print(time.process_time() - start, flush=True)
'''
def seconds(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())
with tempfile.TemporaryDirectory() as folder:
    venv.create(folder, symlinks=True, with_pip=True)
    python = folder + "/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-index", sys.argv[1]], check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    wheel, cell = (subprocess.Popen([own, "-c", WORK], **pipes) for own in (python, sys.executable))
    print(json.dumps({
        name: statistics.median(seconds(wheel, name) / seconds(cell, name) for _ in range(60))
        for name in ("decode JPEG", "decode PNG", "resize")
    }))
"""


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(ROOT / "matrix.lock", folder)
        (folder / "matrix.yaml").write_text(MATRIX, encoding="utf-8")
        export = [*IMGMATRIX, "export", "*", "--wheel", "-o", "out", "--json"]
        wheel = json.loads(timed(export, folder).output)
        card.check(
            "the wheel of Pillow-SIMD with libjpeg-turbo", wheel["bytes"] / 1e6, "MB", most=10
        )
        card.check("formats of Pillow's own wheel that it lacks", len(wheel["lacks"]), "", most=0)
        card.check("export --wheel, compiled already", timed(export, folder).seconds, "s")
        compare = [*IMGMATRIX, "shell", "*", "--", "python", "-c", COMPARE, wheel["wheel"]]
        for work, ratio in json.loads(timed(compare, folder).output).items():
            card.check(f"{work}: the wheel's time over the cell's", ratio, "x", most=1.05)
    card.finish()


if __name__ == "__main__":
    main()
