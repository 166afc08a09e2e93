"""Score the gate under the load of `calibrate`, with the default threshold and budget."""

import argparse
import time
from collections.abc import Sequence
from statistics import median

from benchmarks.calibration.load import bursty_load
from benchmarks.common import Scorecard
from benchmarks.planted import slowdowns
from benchmarks.planted.edits import Edit
from benchmarks.planted.scoring import Outcome, run_gate

# Each part, and how many of its edits the gate may judge wrongly.
PARTS = {
    "slower-scripts": (slowdowns.SLOWER_SCRIPTS, 0),
    "harmless-scripts": (slowdowns.HARMLESS_SCRIPTS, 1),
    "slower-loaders": (slowdowns.SLOWER_LOADERS, 0),
    "harmless-loaders": (slowdowns.HARMLESS_LOADERS, 2),
}
# The cases of a run share its budget, so each gets less than it would alone.
CASES_IN_A_RUN = 5


def judge_all(edits: Sequence[Edit]) -> tuple[list[Outcome], list[float]]:
    """Return the outcome of each edit, and the seconds of each run."""
    outcomes, seconds = [], []
    for first in range(0, len(edits), CASES_IN_A_RUN):
        start, cases = time.monotonic(), edits[first : first + CASES_IN_A_RUN]
        with bursty_load():
            found = run_gate(cases, cases[0].is_loader, ["--fail-on=slower,output,memory,error"])
        seconds.append(time.monotonic() - start)
        print(*(each.line for each in found), sep="\n", flush=True)
        outcomes += found
    return outcomes, seconds


def score(card: Scorecard, part: str) -> None:
    edits, most_wrong = PARTS[part]
    # This builds the cells, so that nothing is built under load.
    run_gate(edits[:1], edits[0].is_loader, ["--quick", "--fail-on=error"])
    outcomes, seconds = judge_all(edits)
    failed = sum(bool(each.messages) for each in outcomes)
    if edits[0].kind:
        card.check(f"{part}: of {len(edits)}, pass", len(edits) - failed, "", most=most_wrong)
        card.check("  called slower, and not undecided", sum(each.right for each in outcomes), "")
    else:
        card.check(f"{part}: of {len(edits)}, fail", failed, "", most=most_wrong)
    memory = sum("memory" in each.kinds for each in outcomes)
    card.check("  false memory regressions", memory, "", most=0)
    card.check("  median ratio", median(each.result["ratio"] or 0 for each in outcomes), "")
    card.check(f"  median time of a run of {CASES_IN_A_RUN} cases", median(seconds), "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    card = Scorecard()
    for part in parser.parse_args().part or PARTS:
        score(card, part)
    card.finish()


if __name__ == "__main__":
    main()
