"""The answer of `tune`, for models of loaders whose true rates and faults are known."""

import random
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from synthetic import Maker, document

from harness.analysis.run import RunAnalysis
from harness.commands.alternatives import Alternatives
from harness.commands.finish import Report
from harness.commands.tune.advice import describe
from harness.commands.tune.node import TrainingNode
from harness.commands.tune.options import TuneOptions
from harness.commands.tune.text import blocks
from harness.commands.tune.trials import Budget, LoaderTrials, setting_case
from harness.commands.tune.tuner import Tuner
from harness.experiment.steering import Steering
from harness.matrix.model import Matrix
from harness.packages.lock.file import Lock
from harness.progress import Progress
from harness.report.layout import terminal
from harness.results.recorder import Recorder
from harness.suites.references import Reference

GB, BATCH = 1 << 30, 10
# The seconds that the model takes for a block, and for an audit.
BLOCK, AUDIT = 1.0, 5.0


@dataclass
class Model:
    """A loader on a machine. The times are those of one sample."""

    workers: int = 0
    cores: int = 2
    busy: float = 0.004
    waits: float = 0
    # The seconds in which workers start, for each sample of an epoch.
    start: float = 0
    # The seconds for which the main process receives a sample from a worker.
    handover: float = 0
    needs_workers: bool = False
    style: str | None = "indexed"
    noise: float = 0.002
    memory: int = 100 * GB
    shm: int = 100 * GB
    # The seconds that each worker adds to that, and the samples of an epoch.
    start_of_each: float = 0
    samples: int = 100_000
    # These get a Setting, with the number of workers filled in.
    speed_up: object = lambda setting: 1
    # A factor for the brief tries alone.
    luck: object = lambda setting: 1
    findings: object = lambda setting: []
    # The seconds that an audit needs to reach the end of the stream.
    stream_seconds: float = 0
    doubts: tuple = ("samples", "split")
    # What it was asked, in order.
    asked: list = field(default_factory=list)
    seconds: float = 0

    def sample_seconds(self, setting, params):
        workers, step = setting.workers, params["step"] / BATCH
        cores = params["cores"] or self.cores
        own = max((self.busy + self.waits) / max(1, workers), self.busy / cores)
        own *= 1.001**workers / self.speed_up(setting)
        if not workers:
            return own + step
        start = 0 if setting.persistent else self.start
        return max(own, step + self.handover) + start + workers * self.start_of_each

    def facts(self, setting):
        steps = [{"name": "decoding", "seconds": self.busy + self.waits}]
        waiting = self.waits / (self.waits + self.busy)
        setup = {"start_method": "fork", "are_needed": self.needs_workers}
        arguments = {"num_workers": {"kind": "flag", "value": self.workers, "flag": "--workers"}}
        return {
            "kind": "DataLoader",
            "style": self.style,
            "workers": setting.workers,
            "prefetch": (setting.prefetch or 2) if setting.workers else None,
            "batch_size": BATCH,
            "uses_opencv": False,
            "may_pin_malloc": True,
            "order": [],
            "values": [],
            "memory_bytes": (1 + setting.workers) * GB // 10,
            "shm_bytes": setting.workers * GB // 100,
            "workers_setup": {**setup, "persistent": bool(setting.persistent)},
            "profile": {"steps": steps, "waiting": waiting},
            "source": {"entry": "", "has_fast_images": False, "arguments": arguments},
        }


class ModelLockstep:
    """Answers as the workers would, and records as `Lockstep` does."""

    def __init__(self, model, recorder, seed):
        self.model, self.recorder, self.draw, self.cases = model, recorder, random.Random(seed), {}

    def _setting(self, what, case, seconds):
        workers = self.model.workers if case.setting.workers is None else case.setting.workers
        setting = case.setting._replace(workers=workers)
        self.model.asked.append((what, setting))
        self.model.seconds += seconds
        return setting

    def _seconds(self, setting, case):
        noise = self.draw.lognormvariate(0, self.model.noise)
        return self.model.sample_seconds(setting, case.params) * noise

    def add_case(self, case):
        self.cases[case.id] = case

    def inspect(self, pairs):
        for cell, name in pairs:
            facts = self.model.facts(self._setting("inspect", self.cases[name], BLOCK))
            stages = [{"name": "batches", "arrays": [], "repeatable": True}]
            event = {"event": "case", "cell": cell, "case": name, "status": "ok"}
            self.recorder.record({**event, "loader": facts, "stages": stages})

    def try_briefly(self, cell, case):
        setting = self._setting("try", case, BLOCK)
        if not self.model.speed_up(setting):
            return "it failed"
        seconds, facts = self._seconds(setting, case), self.model.facts(setting)
        return {
            "per_second": self.model.luck(setting) / seconds,
            "batch_samples": BATCH,
            "start_seconds": self.model.samples * self.model.start,
            "epoch_seconds": self.model.samples * seconds,
            **{key: facts[key] for key in ("memory_bytes", "shm_bytes")},
        }

    def audit(self, cell, case, options):
        setting = self._setting("audit", case, AUDIT)
        event, found = {"event": "audit", "cell": cell, "case": case.id}, self.model.findings
        if found(setting) is None:
            event["failure"] = {"reason": "it hung"}
        else:
            sizes = {"samples": 9, "epoch_samples": 9, "complete": True, "epochs": 2}
            own = {"workers": setting.workers, "ranks": options.ranks}
            own["unchecked"] = (
                self.model.doubts if options.seconds < self.model.stream_seconds else []
            )
            event["found"] = {"evidence": found(setting), **sizes, **own}
        self.recorder.record(event)
        return event

    def round(self, number, pairs, *_):
        for cell, name in sorted(pairs):
            case = self.cases[name]
            seconds = self._seconds(self._setting("round", case, BLOCK), case)
            place = {"cell": cell, "case": name, "round": number, "group": 0, "turn": 0}
            times = {"wall": seconds, "cpu": seconds, "calls": 1, "faults": 0}
            self.recorder.record(
                {"event": "block", **place, **times, "serial": False, "summed": True}
            )


@pytest.fixture
def tune(tmp_path, monkeypatch):
    (tmp_path / "train.py").touch()
    monkeypatch.setattr("harness.measure.machine.busy_share", lambda seconds: 0)
    runs = (tmp_path / str(number) for number in range(100))

    def tune(model, seed=0, **given):
        clock = SimpleNamespace(monotonic=lambda: model.seconds)
        for module in ("commands.tune.trials", "experiment.rounds"):
            monkeypatch.setattr(f"harness.{module}.time", clock)
        node = TrainingNode(1, model.cores, model.memory, model.shm)
        monkeypatch.setattr(TrainingNode, "here", lambda ranks: replace(node, ranks=ranks))
        options = TuneOptions(Reference(tmp_path / "train.py", "make"), **given)
        matrix = Matrix(Path("matrix.yaml"), ())
        folder = Maker(next(runs), rounds=0).cell("own").finish(complete=False).folder
        with Recorder.reopen(folder) as recorder:
            builder = SimpleNamespace(progress=Progress(), fingerprint=lambda case: "")
            steering = Steering(ModelLockstep(model, recorder, seed), recorder, builder)
            steering.add_case(case := setting_case(options, matrix))
            steering.inspect(["own"], case)
            trials = LoaderTrials(steering, options, matrix, Budget(options.budget), Progress())
            tuner = Tuner(trials, lambda: Alternatives([], Lock({})))
            tuner.run()
        report = Report(RunAnalysis(recorder.run), document(recorder.run))
        tuning = describe(report, tuner, builder, None)
        screen = terminal.render(blocks(report.document, tuning))
        assert max(map(len, screen.splitlines())) <= 80
        return {**tuning, "screen": screen, "said": " ".join(screen.split())}

    return tune


def fault(kind, between="workers"):
    figures = dict.fromkeys(("repeated", "read", "epochs", "raised"), 2)
    return {"kind": kind, "between": between, "figures": figures}


def asked(model, what):
    return [setting for kind, setting in model.asked if kind == what]


@pytest.mark.parametrize(("cores", "given"), [(2, 0), (6, 0), (16, 5), (96, 5)])
def test_a_busy_loader_gets_one_worker_for_each_core(tune, cores, given):
    tuning = tune(Model(given, cores))
    assert tuning["best"]["workers"] == cores
    assert 1 / tuning["gain"]["ratio"] == pytest.approx(cores / max(1, given), rel=0.1)
    assert (tuning["stall"], tuning["findings"]) == (None, [])
    assert tuning["screen"].endswith(f"# Add to your training command: --workers {cores}\n")


@pytest.mark.parametrize(("waits", "workers"), [(0.004, 4), (0.02, 12), (0.06, 32), (5, 64)])
def test_a_waiting_loader_gets_more_workers_than_cores(tune, waits, workers):
    assert tune(Model(2, waits=waits))["best"]["workers"] == workers


@pytest.mark.parametrize("samples", [200, 100_000])
def test_workers_that_cost_more_than_they_gain_are_not_doubled(tune, samples):
    model = Model(waits=0.06, start_of_each=0.004, samples=samples)
    assert tune(model, budget=1)["best"]["workers"] == 4
    assert max(setting.workers for setting in asked(model, "try")) <= min(32, samples / BATCH)


def test_each_change_has_its_own_gain(tune):
    def speed_up(setting):
        return (1.5 if setting.threads == 1 else 1) * (1.1 if setting.malloc else 1)

    tuning = tune(Model(1, 4, speed_up=speed_up))
    gains = {change["text"]: 1 / change["ratio"] for change in tuning["changes"]}
    assert list(gains.values()) == pytest.approx([4, 1.5, 1.1], rel=0.02)
    assert tuning["variables"].keys() > {"OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"}


def test_workers_that_start_slowly_become_persistent(tune):
    tuning = tune(Model(2, start=0.01))
    assert [change["text"] for change in tuning["changes"]] == ["Use persistent workers"]
    first = tune(Model(0, start=0.01))["best"]
    assert (first["workers"], first["persistent"]) == (2, True)


def test_a_lucky_try_is_not_advised_and_hides_no_real_gain(tune):
    model = Model(4, luck=lambda s: 1.5 if s.workers == 2 else 1)
    model.speed_up = lambda setting: 1.3 if setting.malloc else 1
    tuning = tune(model)
    assert [change["kind"] for change in tuning["changes"]] == ["malloc"]
    assert tuning["best"]["workers"] == 4


def test_on_a_busy_machine_noise_is_seldom_advice(tune):
    advised = [tune(Model(2, noise=0.15), seed)["changes"] for seed in range(20)]
    assert sum(map(bool, advised)) <= 2


@pytest.mark.parametrize(("most", "audits"), [(0, 4), (1, 4), (4, 7)])
def test_the_advice_is_the_best_that_adds_no_finding(tune, most, audits):
    model = Model(waits=0.06)
    model.findings = lambda setting: [fault("repeated-draws")] * (setting.workers > most)
    tuning = tune(model, step_time=0.1)
    assert tuning["best"]["workers"] == most
    (finding,) = tuning["findings"]
    assert finding["kind"] == "repeated-draws"
    assert finding["message"].startswith(f"Not with {finding['setting']}, ")
    assert "apply the fix below" in tuning["said"]
    assert len(asked(model, "audit")) <= audits


@pytest.mark.parametrize(
    ("seconds", "shows_split", "workers"), [(15, False, 32), (3000, True, 32), (3000, False, 1)]
)
def test_a_stream_gets_more_workers_only_if_they_split_it(tune, seconds, shows_split, workers):
    model = Model(waits=0.06, style="stream", stream_seconds=seconds)
    model.doubts = ("samples",) if shows_split else ("samples", "split")
    model.speed_up = lambda setting: 1.3 ** (bool(setting.workers) + bool(setting.malloc))
    tuning = tune(model)
    assert (tuning["best"]["workers"], tuning["best"]["malloc"]) == (workers, True)
    assert ("audit --workers 32 --full" in tuning["said"]) == (workers == 1)
    assert len(asked(model, "audit")) <= 6


def test_a_fault_between_workers_gets_no_more_workers_and_comes_first(tune):
    tuning = tune(Model(2, waits=0.06, findings=lambda setting: [fault("repeated-samples")]))
    assert tuning["best"]["workers"] == 2
    assert [each["setting"] for each in tuning["findings"]] == [None]
    assert tuning["screen"].index("repeated-samples") < tuning["screen"].index("One sample")


@pytest.mark.parametrize("name", ["persistent", "malloc", "threads"])
@pytest.mark.parametrize("found", [[fault("repeated-order", "epochs")], None])
def test_a_change_with_a_finding_or_with_no_audit_is_left_out(tune, name, found):
    model = Model(1, start=0.001, findings=lambda s: found if getattr(s, name) else [])
    model.speed_up = lambda setting: (
        (1.4 if setting.malloc else 1) * (1.3 if setting.threads else 1)
    )
    best = tune(model, budget=300)["best"]
    assert best["workers"] == 2
    assert [key for key in ("persistent", "malloc", "threads") if not best[key]] == [name]


def test_a_loader_that_keeps_up_gets_no_advice_and_no_search(tune):
    model = Model(1)
    tuning = tune(model, step_time=0.05)
    assert tuning["said"].startswith("The loader keeps up with a step of 50.0 ms")
    assert (tuning["changes"], tuning["patch"], tuning["commands"]) == ([], None, [])
    assert tuning["stall"]["given"] == tuning["stall"]["best"] < 0.02
    assert len(model.asked) == 4


def test_the_advice_is_the_least_that_ends_the_wait(tune):
    tuning = tune(Model(1, 64, speed_up=lambda s: 2 if s.malloc else 1), step_time=0.011)
    assert tuning["stall"] == pytest.approx({"given": 1 - 11 / 40, "best": 0}, abs=0.01)
    assert re.match(
        r"The GPU waits 2[89]\.\d ms for data .* The changes below end that", tuning["said"]
    )
    assert 4 <= tuning["best"]["workers"] <= 5
    assert len(tuning["changes"]) == 1


def test_ranks_share_the_cores_and_the_answer_says_how_many_would_do(tune):
    tuning = tune(Model(1, 8), step_time=0.0105, ranks=4)
    assert tuning["best"]["workers"] == 2
    assert tuning["best"]["shm_bytes"] == 4 * (2 * GB // 100)
    assert "about 4 cores for each of 4 ranks" in tuning["said"]


@pytest.mark.parametrize(
    ("limit", "ranks", "workers"),
    [({"memory": 4 * GB}, 1, 16), ({"memory": 4 * GB}, 2, 8), ({"shm": GB // 10}, 2, 4)],
)
def test_workers_stop_where_the_node_has_no_room(tune, limit, ranks, workers):
    assert tune(Model(2, waits=1, **limit), ranks=ranks)["best"]["workers"] == workers


@pytest.mark.parametrize(
    ("step", "needs_workers", "workers"), [(None, False, 2), (0.01, True, 2), (0.01, False, 0)]
)
def test_no_workers_are_advised_only_beside_a_step(tune, step, needs_workers, workers):
    model = Model(2, handover=0.02, needs_workers=needs_workers)
    assert tune(model, step_time=step)["best"]["workers"] == workers


def test_too_many_workers_for_the_shards_are_left_out(tune):
    tuning = tune(Model(0, 8, speed_up=lambda setting: setting.workers <= 2), budget=1)
    assert tuning["best"]["workers"] == 2
    assert "Not with 8 workers; 4 workers: it failed" in tuning["said"]


def test_an_iterable_with_no_dataloader_gets_no_workers(tune):
    model = Model(style=None)
    assert "no DataLoader" in tune(model)["notes"][0]
    assert not any(setting.workers for setting in asked(model, "try"))


@pytest.mark.parametrize("budget", [60, None, 200])
def test_the_budget_is_kept(tune, budget):
    model = Model(noise=0.1, speed_up=lambda setting: 1.5 if setting.malloc else 1)
    assert tune(model, budget=budget)["changes"]
    assert model.seconds <= (budget or 80) + 2 * BLOCK


def test_a_small_gain_that_the_budget_has_no_rounds_for_is_named(tune):
    tuning = tune(Model(speed_up=lambda setting: 1.1 if setting.malloc else 1), budget=10)
    assert [change["kind"] for change in tuning["changes"]] == ["setting"]
    assert tuning["undecided"].startswith("With 2 workers, malloc, it may be 1.10 times as fast")


def test_a_loader_that_fails_after_its_first_batches_has_its_findings(tune):
    error = {**fault("error", ""), "detail": "OSError: bad", "replay": {"seed": 1, "sample": 2}}
    tuning = tune(Model(speed_up=lambda setting: 0, findings=lambda setting: [error]))
    assert "fails as it is written" in tuning["said"]
    assert ([each["kind"] for each in tuning["findings"]], tuning["changes"]) == (["error"], [])
