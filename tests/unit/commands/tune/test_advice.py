"""The setting that `tune` advises in the end, on made-up runs whose true times are known."""

import random
from pathlib import Path

import pytest
from synthetic import Maker, document

from harness.analysis.run import RunAnalysis
from harness.commands.finish import Report
from harness.commands.tune.advice import describe
from harness.commands.tune.search import SettingSearch, SettingTrial
from harness.probe.protocol.loaders import Setting
from harness.suites import loader_case
from harness.suites.loaders import AS_WRITTEN
from harness.suites.references import Reference

LOADER = Reference(Path("train.py"), "loader")
THRESHOLD = 0.05


def facts(workers):
    profile = {"waiting": 0.0, "steps": [], "transforms": [], "decoders": []}
    sizes = {"batch_size": 8, "prefetch": 2, "memory_bytes": workers << 20, "shm_bytes": 0}
    batches = {"values": [], "order": [], "repeats_samples": False, "uses_opencv": False}
    usual = {"kind": "DataLoader", "style": "indexed", "profile": profile}
    return {**usual, **sizes, **batches, "workers": workers}


def tuned(folder, times, seed=1, **options):
    """`times` maps each number of workers to its seconds. The first is the loader as written."""
    given, *others = times
    trials = {workers: SettingTrial(1 / times[workers], facts(workers)) for workers in times}
    search = SettingSearch(trials[given], None, 16, 1 << 40)
    search.trials |= {Setting(workers): trials[workers] for workers in others}
    maker = Maker(folder, **options).cell("own")
    maker.seed = seed
    for workers in (given, *sorted(others)):
        case = loader_case(LOADER, None, AS_WRITTEN if workers == given else Setting(workers))
        maker.time("own", case.id, times[workers])
        maker.events[-1]["loader"] = facts(workers)
        maker.cases[case.id] = case.family
    run = maker.finish()
    return describe(Report(RunAnalysis(run), document(run)), LOADER, search, None)


@pytest.mark.parametrize(
    ("times", "workers"),
    [
        pytest.param({1: 1, 2: 0.5, 4: 0.25}, 4, id="the fastest"),
        pytest.param({1: 1, 4: 0.255, 8: 0.25}, 4, id="the cheaper of two equal gains"),
        pytest.param({4: 1, 2: 1.9, 8: 0.99}, 4, id="no gain"),
        pytest.param({8: 1, 2: 1.9, 4: 1.01}, 4, id="as fast with fewer workers"),
        pytest.param({8: 1, 2: 1.04, 4: 0.97}, 4, id="as fast as the given, but not as the best"),
    ],
)
def test_the_advice_is_the_cheapest_setting_that_is_as_fast_as_the_best(tmp_path, times, workers):
    tuning = tuned(tmp_path, times, noise=0.001)
    assert tuning["best"]["workers"] == workers
    assert tuning["undecided"] is None


@pytest.mark.parametrize(("four", "workers"), [(0.255, 4), (0.28, 8)])
def test_a_large_gain_is_advised_without_a_verdict(tmp_path, four, workers):
    tuning = tuned(tmp_path, {1: 1, 2: 0.5, 4: four, 8: 0.25}, noise=0.001, rounds=2)
    assert tuning["gain"]["verdict"] != "faster"
    assert tuning["best"]["workers"] == workers


@pytest.mark.parametrize(("rounds", "noise"), [(2, 0.02), (2, 0.2), (4, 0.01), (4, 0.1)])
def test_nothing_is_clearly_faster_than_the_advice_unless_tune_says_so(tmp_path, rounds, noise):
    for seed in range(10):
        draw = random.Random(seed)
        times = {workers: draw.uniform(0.7, 1) for workers in draw.sample(range(1, 17), 5)}
        tuning = tuned(tmp_path / str(seed), times, seed, rounds=rounds, noise=noise)
        fastest = max(row["per_second"] for row in tuning["tried"])
        advised = tuning["best"]["per_second"]
        assert advised * (1 + THRESHOLD) >= tuning["given"]["per_second"]
        assert advised * (1 + 2 * THRESHOLD) >= fastest or tuning["undecided"]
