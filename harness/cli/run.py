"""The command `run`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options, output, showing
from harness.cli.options import Shared, shared_options
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.runner.builder import CellBuilder
    from harness.runner.run import Request, Task

# For --bisect, where no --budget is given.
BISECT_SECONDS = 600


@click.command()
@shared_options
@options.cell_option
@click.option(
    "--case", "cases", multiple=True, metavar="GLOB", help="These cases, of all there are."
)
@click.option(
    "--data",
    multiple=True,
    metavar="PATH",
    help="Your own images: a folder, or tar shards. It may be repeated.",
)
@click.option("--quick", is_flag=True, help="A few cases in one round: ratios, but no verdicts.")
@click.option("--full", is_flag=True, help="Every case.")
@options.budget_option
@options.threshold_option
@options.timeout_option
@options.fail_on_option
@click.option(
    "--upgrade",
    is_flag=True,
    help="Move the lock, and gate each cell that moved against its former self.",
)
@click.option(
    "--to",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    metavar="LOCK",
    help="Upgrade to this lock, which `lock --upgrade -o` wrote.",
)
@options.pre_option
@click.option("--bisect", is_flag=True, help="Find the first bad release of each regression.")
@click.option(
    "--shard", type=options.shard, metavar="I/N", help="Take part I of N; `merge` joins them."
)
@click.option("--resume", is_flag=True, help="Finish the latest run, or the one in -o.")
@options.run_folder_option
def run(shared: Shared, threshold: float | None, bisect: bool, resume: bool, **asked: Any) -> int:
    """Measure the cells and report. What is missing is locked and built first."""
    from harness.matrix.data import Data
    from harness.results import store
    from harness.runner.builder import CellBuilder
    from harness.runner.resume import Restated, resumable, resume_run
    from harness.runner.run import check, plan_run

    matrix, request = shared.matrix(), _request(asked, bisect)
    matrix = replace(matrix, threshold=threshold or matrix.threshold)
    if paths := asked["data"]:
        data = replace(matrix.data or Data(paths), paths=paths, base=Path(), where="")
        matrix = replace(matrix, data=data)
    stored = resumable(matrix, request.output, request.shard) if resume else None
    if stored:
        plan = store.read_plan(stored)
        asked_anew = Restated(request, shared.engine, threshold, asked["data"])
        asked_anew.check(plan, matrix, stored)
        builder = CellBuilder(plan.engine, output.progress())
        opened = resume_run(matrix, stored, request.effort, builder)
    else:
        if request.output:
            showing.check_free(request.output)
        check(matrix, request)
        builder = CellBuilder(shared.engine, output.progress())
        opened = plan_run(matrix, request, builder)
    with opened as task:
        try:
            task.carry_out(builder)
            if bisect:
                _bisect(task, builder, asked["budget"])
        except BaseException:
            words = ["imgmatrix", "run", "--resume", "-o", str(task.recorder.run.folder)]
            words += ["-f", str(shared.file)] * (shared.file != Shared.file) + ["--bisect"] * bisect
            output.say(f"What was measured is kept. Finish the run with: {shlex.join(words)}")
            raise
    return showing.conclude(shared, task.recorder.run)


def _request(asked: dict[str, Any], bisect: bool) -> "Request":
    from harness.matrix.cases import Tier
    from harness.measure.lockstep import CaseOptions
    from harness.runner.rounds import RoundOptions
    from harness.runner.run import Request

    if asked["quick"] and asked["full"]:
        raise InputError(
            "--quick and --full contradict each other.",
            "For every case in one round, use --quick --case '*'.",
        )
    upgrade = asked["upgrade"] or asked["to"] is not None
    gate = options.gate(asked["fail_on"]) or (options.GATES if upgrade else ())
    if upgrade and "error" not in gate:
        # Once locked in, a release that fails would never be compared with one that works.
        gate = (*gate, "error")
    # One round gives no verdict, so a gate on time could never fail.
    one_round = asked["quick"] and "slower" not in gate
    budget = asked["budget"] and asked["budget"] / (2 if bisect else 1)
    return Request(
        cells=asked["cells"],
        cases=asked["cases"],
        tier=Tier.QUICK if asked["quick"] else Tier.FULL if asked["full"] else Tier.DEFAULT,
        effort=RoundOptions(one_round, budget, CaseOptions(timeout=asked["timeout"])),
        output=asked["folder"],
        gate=gate,
        upgrade=upgrade,
        to=asked["to"],
        pre=asked["pre"],
        shard=asked["shard"],
    )


def _bisect(task: "Task", builder: "CellBuilder", budget: float | None) -> None:
    """The searches have what the rounds have left of the budget."""
    from harness.analysis.run import RunAnalysis
    from harness.gate import regressions
    from harness.search.regressions import bisect_regressions

    run = task.recorder.run
    found = regressions.find_regressions(run.plan, regressions.gated_document(RunAnalysis(run)))
    found = [row for row in found if row["kind"] in (run.plan.gate or options.GATES)]
    left = budget - sum(event["seconds"] for event in run.rounds) if budget else BISECT_SECONDS
    bisect_regressions(task, found, builder, left)
