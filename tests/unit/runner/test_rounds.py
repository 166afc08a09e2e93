"""Which cases get more rounds."""

from synthetic import PIL, TENSOR, V2, Maker

from harness.analysis.run import RunAnalysis
from harness.analysis.undecided import undecided
from harness.runner.rounds import choose_pairs


def test_pipelines_that_are_too_close_to_call_get_more_rounds(tmp_path):
    maker = Maker(tmp_path, rounds=3, noise=0.05).cell("base").time("base", PIL, 0.01)
    analysis = RunAnalysis(maker.time("base", V2, 0.0101).time("base", TENSOR, 0.001).finish())
    urgent, others = undecided(analysis, recommends=True)
    assert choose_pairs(urgent + others, 99, 0.05, False) == {("base", PIL), ("base", V2)}
    assert choose_pairs(urgent + others, 1, 0.05, False) == set()
    assert undecided(analysis, recommends=False) == ([], [])
