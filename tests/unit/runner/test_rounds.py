"""Which cases get more rounds."""

from synthetic import PIL, TENSOR, V2, Maker

from harness.analysis.ratios import Estimate
from harness.analysis.run import RunAnalysis
from harness.analysis.undecided import Undecided, undecided
from harness.runner.rounds import choose_pairs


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
