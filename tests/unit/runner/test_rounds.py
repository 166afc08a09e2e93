"""Which cases get more rounds."""

from synthetic import PIL, TENSOR, V2, Maker

from harness.runner.rounds import _unsettled


def test_pipelines_that_are_too_close_to_call_get_more_rounds(tmp_path):
    maker = Maker(tmp_path, rounds=3, noise=0.05).cell("base").time("base", PIL, 0.01)
    run = maker.time("base", V2, 0.0101).time("base", TENSOR, 0.001).finish()
    pairs = set(run.blocks)
    assert _unsettled(run, pairs, 99, False, recommends=True) == {("base", PIL), ("base", V2)}
    assert _unsettled(run, pairs, 2, False, recommends=True) == set()
    assert _unsettled(run, pairs, 99, False, recommends=False) == set()
