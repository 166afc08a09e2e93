"""Try settings briefly in one cell. This run is thrown away, so its luck is in no result."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.analysis.timing import ratios
from harness.commands.tune.search import SettingTrial
from harness.experiment.builder import CellBuilder
from harness.experiment.measuring import Job, make_plan
from harness.measure.case_runner import CaseOptions
from harness.measure.lockstep import Lockstep
from harness.probe.protocol.loaders import Setting
from harness.results.kinds import Status
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.suites import Case
from harness.suites.loaders import setting_name

REPEATS_SAMPLES = "each worker would yield every sample"


class Scout:
    def __init__(self, lockstep: Lockstep, run: Run, case_of: Callable[[Setting], Case]) -> None:
        self._lockstep, self.run, self._case_of = lockstep, run, case_of
        self._rounds = itertools.count()

    def attempt(self, setting: Setting) -> SettingTrial:
        case = self._case_of(setting)
        pair = self.run.plan.baseline, case.id
        self._lockstep.add_setting(case)
        self._lockstep.round(next(self._rounds), [pair], 0, lambda _: None)
        status, reason = self.run.case_status(*pair)
        if status != Status.OK:
            return SettingTrial(reason=reason or f"{setting_name(setting)} did not run")
        facts = self.run.cases[pair]["loader"]
        if facts["repeats_samples"] and setting.workers is not None:
            return SettingTrial(0, facts, REPEATS_SAMPLES)
        return SettingTrial(1 / (ratios.seconds(self.run.blocks[pair], "wall") or 1), facts)


@contextmanager
def open_scout(
    job: Job, builder: CellBuilder, options: CaseOptions, case_of: Callable[[Setting], Case]
) -> Iterator[Scout]:
    """Start the job's one cell, which must have been built. The final run proves it."""
    (built,) = job.built
    assert built.runtime
    plan = make_plan(job.matrix, [built.planned], job.cases, builder)
    folders = builder.folders(job.cases, job.lock)
    with (
        tempfile.TemporaryDirectory(dir=builder.cache.folder("scratch")) as folder,
        Recorder.begin(Path(folder), plan, {}) as recorder,
        Lockstep([built.runtime], job.cases, folders, recorder, options, builder.cache) as lockstep,
    ):
        recorder.record({"event": "cell", "cell": built.cell.id, "status": Status.OK})
        yield Scout(lockstep, recorder.run, case_of)
