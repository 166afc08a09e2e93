"""Which cases get more rounds."""

from dataclasses import replace

import pytest
from synthetic import PIL, TENSOR, V2, Maker, document

from harness.analysis.gate.undecided import Undecided, undecided
from harness.analysis.run import RunAnalysis
from harness.analysis.timing.ratios import Estimate
from harness.experiment import rounds
from harness.experiment.rounds import choose_pairs
from harness.measure.options import MeasureOptions
from harness.progress import Progress
from harness.results.recorder import Recorder


def test_pipelines_that_are_too_close_to_call_get_more_rounds(tmp_path):
    maker = Maker(tmp_path, rounds=3, noise=0.05).cell("base").time("base", PIL, 0.01)
    analysis = RunAnalysis(maker.time("base", V2, 0.0101).time("base", TENSOR, 0.001).finish())
    urgent, others = undecided(analysis, recommends=True)
    assert choose_pairs(urgent + others, 99, 0.05, False) == {("base", PIL), ("base", V2)}
    assert choose_pairs(urgent + others, 1, 0.05, False) == set()
    assert undecided(analysis, recommends=False) == ([], [])


def question(name, log_ratio, error):
    return Undecided(frozenset({(name, "x"), ("base", "x")}), Estimate(log_ratio, 3, error, 8))


def test_a_comparison_that_needs_too_many_rounds_waits_for_the_others():
    near, hopeless = question("near", 0.0, 0.02), question("noisy", 0.0, 0.06)
    assert choose_pairs([hopeless, near], 3, 0.05, False) == near.pairs
    assert choose_pairs([hopeless, near], 99, 0.05, False) == near.pairs | hopeless.pairs
    assert choose_pairs([hopeless], 3, 0.05, False) == hopeless.pairs


def test_a_large_difference_may_overrun_only_the_default_budget():
    large = question("large", 0.3, 0.2)
    assert choose_pairs([large], 0, 0.05, True) == large.pairs
    assert choose_pairs([large], 0, 0.05, False) == set()


class FakeLockstep:
    """Each round takes a second, and the cell b takes `ratio_in(round)` times as long as a."""

    def __init__(self, recorder, ratio_in):
        self.recorder, self.ratio_in, self.now, self.watched = recorder, ratio_in, 0, []

    def monotonic(self):
        return self.now

    def open_pairs(self):
        return {("a", PIL), ("b", PIL)}

    def round(self, number, pairs, share, advance, watched):
        self.now += 1
        self.watched.append(PIL in watched)
        for cell, seconds in (("a", 1), ("b", self.ratio_in(number))):
            times = {"calls": 1, "wall": seconds, "cpu": seconds, "faults": 0, "serial": True}
            place = {"cell": cell, "case": PIL, "round": number, "group": 0, "turn": 0}
            self.recorder.record({"event": "block", **place, **times})


def measured(folder, monkeypatch, gate, ratio_in):
    maker = Maker(folder, rounds=0).cell("a").cell("b").time("a", PIL, 1).time("b", PIL, 1)
    plan = replace(maker.finish().plan, gate=gate)
    with Recorder.begin(folder / "run", plan, {}) as recorder:
        for event in maker.events:
            recorder.record(event)
        lockstep = FakeLockstep(recorder, ratio_in)
        monkeypatch.setattr(rounds, "time", lockstep)
        monkeypatch.setattr(rounds.machine, "busy_share", lambda _: 0)
        rounds.run_rounds(lockstep, recorder, MeasureOptions(budget=10), Progress(), False)
        recorder.record({"event": "end"})
    return lockstep, document(recorder.run)["gate"]


def test_an_undecided_time_gets_four_times_the_budget_and_then_fails(tmp_path, monkeypatch):
    lockstep, gate = measured(tmp_path, monkeypatch, ["slower"], lambda n: (0.5, 2)[n % 2])
    assert lockstep.now == 40
    assert [row["cause"] for row in gate["unchecked"]] == ["undecided"]


def test_rounds_beyond_the_budget_stop_when_the_time_passes(tmp_path, monkeypatch):
    lockstep, gate = measured(tmp_path, monkeypatch, ["slower"], lambda n: (0.75, 1 / 0.75)[n % 2])
    assert 10 < lockstep.now < 40
    assert gate["passed"]


@pytest.mark.parametrize(("gate", "watched"), [([], 1), (["output"], 1), (["slower"], 3)])
def test_only_the_first_rounds_watch_for_slow_calls(tmp_path, monkeypatch, gate, watched):
    lockstep, _ = measured(tmp_path, monkeypatch, gate, lambda n: (0.9, 1 / 0.9)[n % 2])
    assert lockstep.now == 10
    assert lockstep.watched == [True] * watched + [False] * (10 - watched)


@pytest.mark.parametrize(
    ("rounds_so_far", "ratio", "wants_more"), [(5, 1.1, True), (6, 1.1, False), (3, 2, False)]
)
def test_a_scripts_small_change_gets_six_rounds(tmp_path, rounds_so_far, ratio, wants_more):
    maker = Maker(tmp_path, rounds=rounds_so_far).cell("a").cell("b")
    run = maker.time("a", PIL, 0.01).time("b", PIL, 0.01 * ratio).finish()
    for series in (series for blocks in run.blocks.values() for series in blocks.values()):
        series.own.extend(series.column("wall"))
    analysis = RunAnalysis(run)
    assert analysis.timed["b", PIL].verdict.word == "slower"
    assert bool(undecided(analysis, recommends=False)[1]) == wants_more
