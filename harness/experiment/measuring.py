"""Measure built cells, and store the run."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness import __version__
from harness.data.whole import locate
from harness.experiment.builder import BuildResult, CellBuilder
from harness.experiment.memory import read_memory
from harness.experiment.model import ModelJudge
from harness.experiment.rounds import RoundOptions, run_rounds
from harness.matrix.model import Matrix
from harness.measure import machine
from harness.measure.lockstep import Lockstep
from harness.packages.lock.file import Lock
from harness.results import store
from harness.results.plan import LoaderData, Plan, PlannedCase, PlannedCell
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.suites import Case, Data


@dataclass(frozen=True)
class Job:
    """Built cells and the cases to compare them on. `matrix` gives the baseline and the limits."""

    matrix: Matrix
    lock: Lock
    built: Sequence[BuildResult]
    cases: Sequence[Case]
    # A search needs no verdicts between the pipelines of one cell.
    recommends: bool = False
    # Whether the matrix's `model`, if it has one, is given the outputs.
    uses_model: bool = False


def make_plan(
    matrix: Matrix, cells: list[PlannedCell], cases: Sequence[Case], builder: CellBuilder
) -> Plan:
    data = next((case.data for case in cases if case.data), None)
    whole = next((case.source for case in cases if case.source), None)
    return Plan(
        created=datetime.now(UTC).isoformat(timespec="microseconds"),
        imgmatrix=__version__,
        engine=builder.engine.name,
        baseline=matrix.baseline.id,
        cells=cells,
        cases=[PlannedCase(case.id, case.family, builder.fingerprint(case)) for case in cases],
        threshold=matrix.threshold,
        tolerance=matrix.tolerance,
        seed=random.getrandbits(32),
        machine=machine.describe(),
        data=builder.sample(data).record if data else None,
        loader_data=_stored(whole) if whole else None,
    )


def _stored(data: Data) -> LoaderData:
    locate(data)  # Refuse it before anything is built, and store no command or address.
    return {"paths": list(data.paths), "base": str(data.base.absolute())}


def measure(job: Job, builder: CellBuilder, effort: RoundOptions, folder: Path) -> Run:
    plan = make_plan(job.matrix, [item.planned for item in job.built], job.cases, builder)
    with Recorder.begin(folder, plan, {store.LOCK: job.lock.text()}) as recorder:
        measure_into(recorder, job, builder, effort)
    return recorder.run


def measure_into(recorder: Recorder, job: Job, builder: CellBuilder, effort: RoundOptions) -> None:
    folders = builder.folders(job.cases, job.lock)
    for item in job.built:
        if item.runtime is None:
            recorder.record(
                {
                    "event": "cell",
                    "cell": item.cell.id,
                    "status": item.status,
                    "reason": item.reason,
                }
            )
    runtimes = [item.runtime for item in job.built if item.runtime]
    with Lockstep(runtimes, job.cases, folders, recorder, effort.cases, builder.cache) as lockstep:
        run_rounds(lockstep, recorder, effort, builder.progress, job.recommends)
        # One process says little about a loader's memory, and `compare` may judge it later.
        thorough = job.recommends and not effort.quick
        loaders = [case.id for case in job.cases if case.loader and thorough]
        read_memory(lockstep, recorder.run, loaders, builder.progress)
    if job.uses_model and job.matrix.model:
        ModelJudge(job.matrix, job.lock, builder).judge(recorder, runtimes, job.cases)
    recorder.record({"event": "end"})
