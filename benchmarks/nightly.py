"""What a nightly job relies on: a quiet gate, a quiet history, and shards that share the work."""

import json
import random
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import made_up
from benchmarks.calibration.rates import rms
from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed
from harness.commands.history.change_points import History
from harness.commands.history.summaries import Night
from harness.results.kinds import Status
from harness.results.summary import NightlyResult

Result = dict[str, Any]

GATED_RUNS, YEARS, STEP_TRIALS, SHARDS = 30, 5, 10, 4
CASES = ("transforms/decode-pil/500", "transforms/draft/2560x1600to320x200", "shards/stream-pil")
RUN = (*IMGMATRIX, "run", "--json", *(f"--case={case}" for case in CASES))


def write_matrix(work: Path, cells: int) -> None:
    """Identical cells, with variables of other lengths each time."""
    envs = {f"e{n}": {"PADDING": "x" * random.randint(1, 900)} for n in range(cells)}
    (work / "matrix.yaml").write_text(json.dumps({"axes": {"pillow": "13.0.0", "env": envs}}))


def gated_runs(card: Scorecard, work: Path) -> list[Result]:
    red, results = 0, []
    for _ in range(GATED_RUNS):
        write_matrix(work, 2)
        done = timed([*RUN, "--fail-on", "slower,output,memory,error"], work, statuses=(0, 1))
        run = json.loads(done.output)
        red += not run["gate"]["passed"]
        results += [row for row in run["results"] if row["cell"] != row["against"]]
    card.check(f"red among {GATED_RUNS} gated runs of two identical cells", red, "", most=1)
    card.check("  their noise: RMS error of the ratio", rms([r["ratio"] for r in results]), "%")
    return results


def nights(noise: Sequence[Result], count: int, step: int, draw: random.Random) -> list[Night]:
    """Ten cells by sixteen cases, each ratio drawn from the real ones.

    One cell's lock moves each month, and on the night `step` it becomes a tenth slower.
    """
    base, watched, *others = made_up.planned_cells(10)
    cases, found = [f"case{number}" for number in range(16)], []
    for night in range(count):
        if night % 30 == 0 or night == step:
            watched = replace(watched, releases={"pillow": f"9.{night}"})
        cells, readings = {cell.id: cell for cell in (base, watched, *others)}, []
        for cell in (watched, *others):
            factor = 1.1 if cell is watched and night >= step else 1
            for case, real in zip(cases, draw.choices(noise, k=len(cases)), strict=True):
                ratio, low, high = (
                    factor * real[key] for key in ("ratio", "ratio_low", "ratio_high")
                )
                readings.append(
                    NightlyResult(
                        cell.id, base.id, case, Status.OK, 1, ratio, low, high, None, False
                    )
                )
        unedited, names = dict.fromkeys(cases, ""), {name: name for name in cells}
        created = made_up.created(night)
        found.append(Night(Path(), created, "", "", 0.05, unedited, cells, {}, readings, [], names))
    return found


def simulated_year(card: Scorecard, noise: Sequence[Result]) -> None:
    draw = random.Random(0)
    false = max(len(History(nights(noise, 365, 365, draw)).changes) for _ in range(YEARS))
    card.check(
        f"false change points in a year of 144 series: the most of {YEARS}", false, "", most=1
    )
    found = 0
    for step in draw.sample(range(20, 362), STEP_TRIALS):
        changes = History(nights(noise, step + 3, step, draw)).changes
        found += sum(change["nights"][1] == step and bool(change["moved"]) for change in changes)
    share = 100 * found / (16 * STEP_TRIALS)
    card.check(
        f"10% steps found in three nights: {found} of {16 * STEP_TRIALS}", share, "%", least=100
    )


def shards(card: Scorecard, work: Path) -> None:
    """A budget is for one run, so it would hide the difference. Three rounds are the same work."""
    write_matrix(work, 40)
    command = [*RUN, "--budget", "1s"]
    whole = timed(command, work).seconds
    slowest = max(
        timed([*command, f"--shard={n + 1}/{SHARDS}"], work).seconds for n in range(SHARDS)
    )
    card.check("40 cells by 3 cases, three rounds", whole, "s")
    card.check(f"the slowest of {SHARDS} shards over that", 100 * slowest / whole, "%", most=35)


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copy(ROOT / "matrix.lock", work)
        write_matrix(work, 2)
        timed([*IMGMATRIX, "build"], work)
        simulated_year(card, gated_runs(card, work))
        shards(card, work)
    card.finish()


if __name__ == "__main__":
    main()
