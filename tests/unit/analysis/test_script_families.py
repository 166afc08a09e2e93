"""Advice among the user's own ways to make the same thing."""

import pytest
from synthetic import Maker

from harness.analysis.advice.choice import choices
from harness.analysis.run import RunAnalysis

PIL, CV2 = "script/by_pil", "script/by_cv2"


@pytest.mark.parametrize(
    ("seconds", "levels", "advice"),
    [(0.2, 0, ("with", CV2)), (3, 0, ("without", PIL)), (0.2, 30, ("without", PIL))],
)
def test_a_cell_that_lacks_one_way_is_left_only_for_a_gain(tmp_path, seconds, levels, advice):
    maker = Maker(tmp_path).cell("without", opencv="none").cell("with", opencv="latest")
    maker.time("without", PIL, 1).time("with", PIL, 1).time("with", CV2, seconds, resize=levels)
    maker.case("without", CV2, "failed", reason="No module named 'cv2'")
    maker.cases = dict.fromkeys(maker.cases, PIL)
    (choice,) = choices(RunAnalysis(maker.finish()))
    assert choice.total.after == advice
    assert choice.same_case is None
