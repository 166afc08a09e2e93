"""How much the default run decides, how often it gives the same advice, and how it spends its time.

Ten runs take about fifty minutes. It uses your cache, and builds what is missing first.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, median

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed
from harness.results import store


def score(card: Scorecard, folders: list[Path]) -> None:
    advice: Counter[tuple[str, str]] = Counter()
    decided, measured, lines, shares, later = [], [], [], [], []
    for folder in folders:
        lines.append(len(timed([*IMGMATRIX, "report", folder], ROOT).output.splitlines()))
        document = json.loads(timed([*IMGMATRIX, "report", "--json", folder], ROOT).output)
        advice[document["recommendation"]["cell"], document["recommendation"]["case"]] += 1
        rows = [row for row in document["results"] if row["cell"] != row["against"]]
        decided.append(fmean(row["verdict"] != "inconclusive" for row in rows))
        # Cells that share a measurement count once.
        own = [row for row in rows if row["timed_in"] == row["cell"]]
        measured.append(fmean(row["verdict"] != "inconclusive" for row in own))
        run = store.read(folder)
        work: dict[int, float] = dict.fromkeys((event["round"] for event in run.rounds), 0.0)
        for blocks in run.blocks.values():
            for (number, _), series in blocks.items():
                work[number] += sum(series.column("wall"))
        seconds = [event["seconds"] for event in run.rounds]
        shares.append(sum(work.values()) / sum(seconds))
        later.append((sum(work.values()) - work[0]) / sum(seconds[1:]))
        print(f"{folder.name}: {decided[-1]:.0%} decided, {measured[-1]:.0%} of those measured")
    card.check("comparisons with a verdict (median)", 100 * median(decided), "%", least=90)
    card.check("  of those that were measured", 100 * median(measured), "%", least=80)
    (cell, case), agreeing = advice.most_common(1)[0]
    what = f"runs that advise {case} in {cell}: {agreeing} of {len(folders)}"
    card.check(what, 100 * agreeing / len(folders), "%", least=90)
    card.check("lines on standard output (the most)", max(lines), "", most=45)
    card.check("timed work in a round after the first", 100 * median(later), "%", least=60)
    card.check("  in all rounds, with the start, proof and outputs", 100 * median(shares), "%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stored", nargs="*", type=Path, help="score these runs, and make none")
    parser.add_argument("--runs", type=int, default=10)
    options, card = parser.parse_args(), Scorecard()
    with tempfile.TemporaryDirectory() as name:
        work, folders = Path(name), [folder.absolute() for folder in options.stored]
        if not folders:
            for file in ("matrix.yaml", "matrix.lock"):
                shutil.copy(ROOT / file, work)
            timed([*IMGMATRIX, "build"], work)
            seconds = [timed([*IMGMATRIX, "run"], work).seconds for _ in range(options.runs)]
            card.check("run, images built (median)", median(seconds) / 60, "min", most=5)
            folders = store.runs_in(work / "results")
        score(card, folders)
    card.finish()


if __name__ == "__main__":
    main()
