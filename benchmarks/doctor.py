"""`doctor` against its target, on the default matrix's newest torch: as an image and as a path."""

import json
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed

CELL = "py3.11-torch.latest+pypi-pillow13.0.0-bundled"
REPEATS = 3


def main() -> None:
    card = Scorecard()
    for engine, option in (("docker", "--image"), ("local", "--python")):
        build = timed([*IMGMATRIX, "build", "--json", "--engine", engine, "--cell", CELL], ROOT)
        command = [*IMGMATRIX, "doctor", option, json.loads(build.output)["cells"][0]["image"]]
        seconds = median(timed(command, ROOT).seconds for _ in range(REPEATS))
        card.check(f"doctor {option}, torch installed", seconds, "s", most=10)
    card.finish()


if __name__ == "__main__":
    main()
