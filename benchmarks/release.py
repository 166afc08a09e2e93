"""`list`, an idle `build` and the default run of HEAD, in turn with the latest release.

It takes about half an hour once the default cells are built. `python -m benchmarks.release N` makes
N default runs on each side, and 0 leaves them out.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, Scorecard, source_at, timed

RELEASE = "c89aef5"
SHORT_REPEATS = 21
RUN_REPEATS = 3


def compare(card: Scorecard, sources: dict[str, Path], command: str, repeats: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in sources}
    for number in range(repeats):
        for name in sorted(sources, reverse=number % 2 == 1):
            seconds[name].append(time_in(sources[name], command))
    for name, times in seconds.items():
        card.check(f"{command}: {name}, median of {repeats}", median(times), "s")
    ratio = median(seconds["now"]) / median(seconds[RELEASE])
    card.check(f"{command}: now over {RELEASE}", ratio, "x", most=1)


def time_in(source: Path, command: str) -> float:
    """Run a command on the default matrix of this source tree, with the code of that tree."""
    return timed([*IMGMATRIX, command], source, {"PYTHONPATH": str(source)}).seconds


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else RUN_REPEATS
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        commits = {"now": "HEAD", RELEASE: RELEASE}
        sources = {name: source_at(commit, Path(folder, name)) for name, commit in commits.items()}
        for source in sources.values():
            time_in(source, "build")
        compare(card, sources, "list", SHORT_REPEATS)
        compare(card, sources, "build", SHORT_REPEATS)
        if runs:
            compare(card, sources, "run", runs)
    card.finish()


if __name__ == "__main__":
    main()
