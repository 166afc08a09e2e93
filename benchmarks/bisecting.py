"""`bisect` against its targets for environments, time and false culprits.

It takes about six minutes. It has a cache and image names of its own, and removes them after.
"""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, empty_cache, timed

# Every Pillow wheel for Python 3.8.
WHOLE_RANGE = ("6.2.1", "10.4.0")
QUIET_SEARCHES = 20

# No real slowdown lasts to the end of the range, so this one is made: from 9.1.0 on, the same
# work is done twice. The work is Python's own, so that nothing else changes with the release.
TWOFOLD = """\
import PIL

TIMES = 2 if tuple(map(int, PIL.__version__.split(".")[:2])) >= (9, 1) else 1


def run():
    for _ in range(TIMES):
        sum(range(50_000))
"""
UNCHANGED = """\
from PIL import Image

IMAGE = Image.radial_gradient("L").convert("RGB")


def run():
    return IMAGE.resize((96, 96), Image.BILINEAR)
"""


def bisect(script: Path, on: str, good: str, bad: str) -> tuple[float, dict[str, Any]]:
    ends = ["--good", good, "--bad", bad, "--python", "3.8"]
    command = [*IMGMATRIX, "bisect", "pillow", *ends, "--on", on, "--script", script.name, "--json"]
    done = timed(command, script.parent)
    return done.seconds, json.loads(done.output)


def one_change(card: Scorecard, what: str, script: Path, on: str, culprit: str, most: int) -> None:
    seconds, answer = bisect(script, on, *WHOLE_RANGE)
    if (answer["outcome"], [c["after"] for c in answer["changes"]]) != ("found", [culprit]):
        card.missed.append(f"{what}: the answer was not {culprit}")
    card.check(what, seconds, "s", most=most)
    releases = answer["releases"]
    bound = math.ceil(math.log2(releases)) + 4
    card.check(f"  environments, for {releases} releases", answer["environments"], "", most=bound)


def no_change(card: Scorecard, script: Path) -> None:
    outcomes = Counter(
        bisect(script, "time", "10.0.0", "10.1.0")[1]["outcome"] for _ in range(QUIET_SEARCHES)
    )
    culprits = outcomes["found"] + outcomes["range"]
    card.check(f"culprits in {QUIET_SEARCHES} searches with no change", culprits, "", most=0)
    card.check("  searches that were inconclusive", outcomes["inconclusive"], "")


def main() -> None:
    card = Scorecard()
    with empty_cache("bisecting") as work:
        twofold, unchanged = work / "twofold.py", work / "unchanged.py"
        twofold.write_text(TWOFOLD)
        unchanged.write_text(UNCHANGED)
        removed = ROOT / "tests/regressions/antialias_removed.py"
        one_change(card, "an error, with an empty cache", removed, "error", "10.0.0", 60)
        one_change(card, "the same error again", removed, "error", "10.0.0", 15)
        one_change(card, "a twofold slowdown", twofold, "time", "9.1.0", 120)
        no_change(card, unchanged)
    card.finish()


if __name__ == "__main__":
    main()
