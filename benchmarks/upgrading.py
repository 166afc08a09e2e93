"""`upgrade` against its targets for environments and time, with real packages and no torch.

It takes about five minutes. It has a cache and image names of its own, and removes them after.
"""

import json
import math
from pathlib import Path
from typing import Any

from benchmarks.common import IMGMATRIX, Scorecard, empty_cache, timed
from harness.environment.versions import is_prerelease, version_key
from harness.packages.indexes.pypi import PyPI

# The old and the new release of twenty packages that a training job might have.
MOVES = {
    "attrs": ("22.2.0", "24.2.0"),
    "braceexpand": ("0.1.6", "0.1.7"),
    "certifi": ("2023.5.7", "2024.8.30"),
    "charset-normalizer": ("3.1.0", "3.4.0"),
    "click": ("8.1.3", "8.1.7"),
    "einops": ("0.6.1", "0.8.0"),
    "filelock": ("3.12.0", "3.16.1"),
    "fsspec": ("2023.5.0", "2024.10.0"),
    "idna": ("3.4", "3.10"),
    "imageio": ("2.28.1", "2.36.0"),
    "jinja2": ("3.1.2", "3.1.4"),
    "markupsafe": ("2.1.2", "3.0.2"),
    "numpy": ("1.24.3", "1.26.4"),
    "packaging": ("23.1", "24.1"),
    "pillow": ("9.2.0", "11.0.0"),
    "pyyaml": ("6.0", "6.0.2"),
    "requests": ("2.31.0", "2.32.3"),
    "tqdm": ("4.65.0", "4.66.5"),
    "typing-extensions": ("4.5.0", "4.12.2"),
    "urllib3": ("2.0.2", "2.2.3"),
}
# Pillow 10.0.0 removed Image.ANTIALIAS. No real slowdown spans these releases, so one is made.
CULPRIT = ("pillow", "9.5.0", "10.0.0")
SCRIPT = """\
import einops
import numpy
import PIL
from PIL import Image

IMAGE = Image.radial_gradient("L").convert("RGB")
IS_NEW = int(PIL.__version__.split(".")[0]) >= 10


def run():
    sum(range({work}))
    small = numpy.asarray(IMAGE.resize((32, 32), Image.{resample}))
    return einops.rearrange(small, "h w c -> c h w")
"""


def upgrade(folder: Path, work: str, resample: str) -> tuple[float, dict[str, Any]]:
    (folder / "job.py").write_text(SCRIPT.format(work=work, resample=resample))
    command = [*IMGMATRIX, "upgrade", "old.txt", "new.txt", "--script", "job.py", "--json"]
    done = timed([*command, "--write", "passing.txt"], folder, statuses=(0, 1))
    return done.seconds, json.loads(done.output)


def harmless(card: Scorecard, folder: Path) -> None:
    seconds, answer = upgrade(folder, "500_000", "NEAREST")
    if not answer["gate"]["passed"]:
        card.missed.append("the harmless upgrade did not pass")
    card.check("a harmless upgrade, with an empty cache", seconds, "s", most=90)
    card.check("  environments", answer["environments"], "", most=2)


def one_culprit(card: Scorecard, what: str, folder: Path, work: str, resample: str) -> None:
    seconds, answer = upgrade(folder, work, resample)
    if [(row["package"], row["before"], row["after"]) for row in answer["culprits"]] != [CULPRIT]:
        card.missed.append(f"{what}: the answer was not {CULPRIT}")
    card.check(f"{what} among {len(MOVES)} packages", seconds, "s", most=300)
    old, new = map(version_key, MOVES["pillow"])
    finals = (v for v in PyPI().versions("pillow") if not is_prerelease("pillow", v))
    releases = sum(old <= version_key(version) <= new for version in finals)
    bound = math.log2(len(MOVES)) + math.log2(releases) + 6
    card.check(f"  environments, for {releases} releases", answer["environments"], "", most=bound)


def main() -> None:
    card = Scorecard()
    with empty_cache("upgrading") as work:
        for side, name in enumerate(("old.txt", "new.txt")):
            pins = (f"{package}=={versions[side]}\n" for package, versions in MOVES.items())
            (work / name).write_text("".join(pins))
        harmless(card, work)
        one_culprit(card, "an error", work, "500_000", "ANTIALIAS")
        twice = "500_000 * (1 + IS_NEW)"
        one_culprit(card, "a twofold slowdown, with images built,", work, twice, "NEAREST")
    card.finish()


if __name__ == "__main__":
    main()
