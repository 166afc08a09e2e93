import re
import shutil

import pytest
from synthetic import FORK, PIL, TENSOR, V2, Maker, document, typical

from harness.report.run import advice


def advised(run):
    found = document(run)
    items = (*advice.details(found), *advice.more(found))
    text = "\n".join([advice.headline(found), *(f"{item.label}: {item.text}" for item in items)])
    return found["recommendation"], text


def test_the_fastest_within_the_tolerance_wins_and_says_what_to_install(tmp_path):
    best, text = advised(typical(tmp_path).finish())
    assert (best["outcome"], best["cell"], best["case"]) == ("switch", "fork", PIL)
    assert best["ratio_low"] < 0.6 < best["ratio_high"]
    assert [(tie["cell"], tie["verdict"]) for tie in best["ties"]] == [("twin", "same")]
    assert "40% less time (95% interval" in text
    assert "pillow-simd 12.1.1.post0 compiled for AVX2 against libjpeg-turbo 3.2.0" in text
    assert "MALLOC_MMAP_THRESHOLD_=33554432" in text
    assert "imgmatrix export fork" in text


def test_a_faster_choice_with_other_pixels_has_its_cost_named(tmp_path):
    best, text = advised(typical(tmp_path).finish())
    faster = best["faster_with_other_pixels"]
    assert (faster["cell"], faster["case"], faster["max_abs_diff"]) == ("base", TENSOR, 30)
    assert faster["ratio"] == pytest.approx(0.5, rel=0.02)
    assert "changes the output: up to 30 levels" in text
    assert faster["first_changed_stage"] == "resize"


def test_a_tie_with_the_baseline_keeps_the_baseline(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other")
    best, text = advised(maker.time("base", PIL, 1).time("other", PIL, 0.98).finish())
    assert (best["outcome"], best["cell"], best["ties"][0]["cell"]) == ("keep", "base", "other")
    assert "less time" not in text


def test_a_gain_lost_in_noise_is_not_claimed(tmp_path):
    maker = Maker(tmp_path, noise=0.3).cell("base").cell("other")
    best, text = advised(maker.time("base", PIL, 1).time("other", PIL, 0.85).finish())
    assert (best["outcome"], best["ties"][0]["verdict"]) == ("keep", "inconclusive")
    assert "Inconclusive: other within ±" in text


def test_another_pipeline_is_preferred_to_another_cell_that_only_ties_with_it(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("fork", **FORK)
    maker.time("base", PIL, 1).time("base", V2, 0.6).time("fork", PIL, 0.59).time("fork", V2, 0.6)
    best, text = advised(maker.finish())
    assert (best["outcome"], best["cell"], best["case"]) == ("switch", "base", V2)
    assert text.startswith(f"Keep the baseline, base, and switch to {V2}")
    assert (best["same_case"]["cell"], best["same_case"]["case"]) == ("fork", PIL)
    assert "Keep the pil pipeline, and install pillow-simd==12.1.1.post0 (avx2)" in text
    assert re.search("(?m)^Or: .*: 41% less time", text)


def test_a_cell_is_not_credited_with_the_gain_of_a_pipeline(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other")
    maker.time("base", PIL, 1).time("base", V2, 0.96).time("other", PIL, 1).time("other", V2, 0.94)
    found = document(maker.finish())
    best = found["recommendation"]
    assert (best["ranking"][0]["cell"], best["ranking"][0]["verdict"]) == ("other", "faster")
    assert (best["outcome"], best["steps"]) == ("keep", [])
    assert "less time" not in advice.headline(found)


def test_pixels_are_held_against_the_baselines_first_pipeline(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other")
    maker.time("base", PIL, 1).time("base", V2, 0.8, resize=2)
    best, _ = advised(maker.time("other", PIL, 1).time("other", V2, 0.4, resize=4).finish())
    assert (best["cell"], best["case"]) == ("base", V2)
    assert best["faster_with_other_pixels"]["cell"] == "other"


def test_faulty_cells_are_never_ranked(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("liar", "mismatch", "another libjpeg")
    maker.cell("crashed", "failed", "died").cell("partly")
    for cell in ("base", "liar", "crashed", "partly"):
        maker.time(cell, PIL, 1 if cell == "base" else 0.1)
    maker.time("base", "script/a", 1).case("partly", "script/a", "failed", reason="no")
    best, text = advised(maker.finish())
    assert [row["cell"] for row in best["ranking"]] == ["base"]
    assert "Not ranked: liar, crashed, partly" in text


@pytest.mark.parametrize("rounds", [1, 2])
def test_too_few_rounds_give_a_leader_but_no_verdict(tmp_path, rounds):
    best, text = advised(typical(tmp_path, rounds=rounds).finish())
    assert (best["outcome"], best["cell"], best["ties"]) == ("undecided", "fork", [])
    assert "Too few rounds for verdicts" in text
    assert "less time" not in text


def test_a_failed_baseline_has_a_stand_in(tmp_path):
    maker = Maker(tmp_path).cell("base", "failed", "no build").cell("a").cell("b")
    run = maker.time("a", PIL, 1).time("b", PIL, 1).finish()
    best, text = advised(run)
    assert (best["outcome"], best["cell"], best["against"]) == ("switch", "a", "a")
    assert "No gain is claimed" in text
    assert [warning["kind"] for warning in document(run)["warnings"]] == ["against"]


def test_one_cell_and_one_script(tmp_path):
    best, text = advised(Maker(tmp_path).cell("base").time("base", "script/a", 1).finish())
    assert (best["outcome"], best["case"]) == ("keep", "script/a")
    assert "Nothing else could be ranked" in text


def test_without_a_whole_pipeline_the_largest_gain_leads(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("fork", **FORK).cell("other")
    times = {"decode-pil/500": (1, 1, 0.8), "resize/large": (1, 0.2, 1)}
    for case, seconds in times.items():
        for cell, own in zip(("base", "fork", "other"), seconds, strict=True):
            maker.time(cell, f"transforms/{case}", own)
    best, text = advised(maker.finish())
    assert (best["cell"], best["case"]) == ("fork", "transforms/resize/large")
    assert "Another cell is the fastest for transforms/decode-pil/500" in text


def test_untimed_scripts_are_answered_by_their_output(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other")
    best, text = advised(
        maker.prints("base", "script/a", "1").prints("other", "script/a", "2").finish()
    )
    assert (best["outcome"], best["cell"]) == ("none", None)
    assert text == "No recommendation: nothing was timed. The output differs in other."


def test_what_the_winner_does_to_other_cases_is_part_of_the_answer(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other").time("base", PIL, 1).time("other", PIL, 0.5)
    run = maker.time("base", "script/a", 1).time("other", "script/a", 2, decode=9).finish()
    assert "slower in script/a. This cell changes the output of script/a" in advised(run)[1]
    assert [row["outcome"] for row in document(run)["other_recommendations"]] == ["keep"]


def test_unknown_pixels_are_not_taken_for_the_same_pixels(tmp_path):
    run = typical(tmp_path).finish()
    shutil.rmtree(tmp_path / "outputs")
    assert advised(run)[0]["outcome"] == "keep"
    assert [warning["kind"] for warning in document(run)["warnings"]] == ["no-pixels"]
