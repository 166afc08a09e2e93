"""`list`, `report` and `history` on large inputs, and how their cost grows. It needs no engine."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.common import IMGMATRIX, ROOT, Done, Scorecard, timed


def make_inputs(work: Path) -> None:
    from benchmarks import made_up
    from harness.analysis.document.build import describe
    from harness.analysis.document.summary import summarize
    from harness.analysis.run import RunAnalysis
    from harness.results import store
    from harness.results.summary import write_summary

    for cells in (20, 200):
        made_up.write_run(work / f"cells{cells}", cells, 50)
    # Each night is as large as a run of the default matrix.
    run = made_up.write_run(work / "night", 10, 16)
    summary = summarize(run, describe(RunAnalysis(run)))
    for nights in (36, 365):
        for night in range(nights):
            folder, created = work / f"nights{nights}/{night}", made_up.created(night)
            store.write_plan(folder, replace(run.plan, created=created), {})
            (folder / store.EVENTS).hardlink_to(run.folder / store.EVENTS)
            write_summary(folder, replace(summary, created=created))


def growth(card: Scorecard, what: str, small: Done, large: Done) -> None:
    card.check(what, large.seconds, "s", most=10)
    card.check("  peak memory", large.peak_mb, "MB", most=1000)
    card.check("  time over that for a tenth", large.seconds / small.seconds, "x", most=12)
    card.check("  memory over that for a tenth", large.peak_mb / small.peak_mb, "x", most=12)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # In a process of its own, since a command's peak begins at that of its parent.
        subprocess.run([sys.executable, "-m", "benchmarks.scale", work], cwd=ROOT, check=True)
        axes = {
            "torch": [f"2.{minor}.0" for minor in range(10)],
            "pillow": [f"pillow==9.{minor}.0" for minor in range(10)],
            "env": {f"e{number}": {"N": number} for number in range(10)},
        }
        (work / "matrix.yaml").write_text(json.dumps({"axes": axes}))
        listing = median(timed([*IMGMATRIX, "list"], work).seconds for _ in range(3))
        card.check("list, 1,000 cells (median of 3)", listing, "s", most=1)
        for name in ("terminal", "html"):
            command = [*IMGMATRIX, "report", "--format", name]
            reports = (timed([*command, f"cells{cells}"], work) for cells in (20, 200))
            growth(card, f"report of 200 cells by 50 cases, as {name}", *reports)
        histories = (timed([*IMGMATRIX, "history", f"nights{n}"], work) for n in (36, 365))
        growth(card, "history of 365 runs", *histories)
    card.finish()


if __name__ == "__main__":
    make_inputs(Path(sys.argv[1])) if sys.argv[1:] else main()
