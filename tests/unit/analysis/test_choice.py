"""The smallest change, on made-up runs whose true times are known."""

import math
from collections import Counter
from statistics import fmean

import pytest
from synthetic import FORK, PIL, V2, WHEEL, Maker, default_matrix, document

from harness.analysis.advice.choice import choices
from harness.analysis.gate.undecided import undecided
from harness.analysis.run import RunAnalysis

SCRIPT = "script/a"


def advice_of_many(folder, make, runs=20):
    found = []
    for seed in range(runs):
        maker = make(folder / str(seed))
        maker.seed = seed
        found.append(choices(RunAnalysis(maker.finish()))[0])
    return found


def scripts(folder, times, **options):
    """`times` maps the axes of each cell, as in "torch=2.1.2 env=b", to its seconds."""
    maker = Maker(folder, **options)
    for name, seconds in times.items():
        axes = dict(word.split("=", 1) for word in name.split())
        maker.cell(name, **{"torch": "2.13.0", "env": "a", **axes}).time(name, SCRIPT, seconds)
    return maker


@pytest.mark.parametrize(
    ("fork", "wanted"),
    [
        (0.62, (WHEEL, V2)),
        (0.60, (WHEEL, V2)),
        (0.585, (WHEEL, V2)),
        (0.48, ("2.13.0-simd-3.2.0", PIL)),
    ],
)
def test_default_runs_agree_also_where_two_routes_are_a_threshold_apart(tmp_path, fork, wanted):
    found = advice_of_many(tmp_path, lambda folder: default_matrix(folder, fork, v2=0.63))
    assert Counter(choice.total.after for choice in found)[wanted] >= 19


def test_the_gain_shown_is_the_true_one_among_many_equal_cells(tmp_path):
    times = {"env=a": 1} | {f"env=e{number}": 0.8 for number in range(16)}
    found = advice_of_many(tmp_path, lambda f: scripts(f, times, noise=0.04, turns=1, rounds=5), 30)
    shown = fmean(choice.total.gain.estimate.log_ratio for choice in found)
    winner = fmean(next(iter(choice.ranking.values())).estimate.log_ratio for choice in found)
    assert math.exp(winner) < 0.775
    assert math.exp(shown) == pytest.approx(0.8, abs=0.012)
    assert Counter(choice.total.after[0] for choice in found)["env=e0"] >= 26


def test_a_gain_that_only_luck_made_a_verdict_is_not_inflated(tmp_path):
    times = {"env=a": 1} | {f"env=e{number}": 0.96 for number in range(16)}
    found = advice_of_many(tmp_path, lambda f: scripts(f, times, noise=0.012, turns=1, rounds=5))
    moved = [choice for choice in found if choice.steps]
    own = fmean(choice.ranking[choice.total.after].estimate.ratio for choice in moved)
    shown = fmean(choice.total.gain.estimate.ratio for choice in moved)
    # What remains is the luck of the baseline's own time, which all the cells share.
    assert own < 0.95 < 0.953 < shown < 0.965


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        # Neither axis is worth its move alone, though both together pass the threshold.
        ((1, 0.965, 0.965, 0.93), "env=a"),
        # The older torch only rides along.
        ((1, 0.99, 0.7, 0.68), "env=b"),
        # Each helps only together with the other.
        ((1, 1.3, 1.3, 0.8), "torch=2.1.2 env=b"),
    ],
)
def test_an_axis_moves_only_for_its_own_gain(tmp_path, times, wanted):
    names = ("env=a", "torch=2.1.2", "env=b", "torch=2.1.2 env=b")
    run = scripts(tmp_path, dict(zip(names, times, strict=True))).finish()
    assert document(run)["recommendation"]["cell"] == wanted


def test_axes_that_cannot_be_tried_alone_do_not_block_a_gain(tmp_path):
    run = scripts(tmp_path, {"env=a": 1, "torch=2.1.2 env=b": 0.9}).finish()
    (step,) = document(run)["recommendation"]["steps"]
    assert step["axes"] == {"torch": "2.1.2", "env": "b"}


def test_steps_go_from_the_code_to_the_largest_install_and_multiply_to_the_gain(tmp_path):
    maker = Maker(tmp_path)
    for torch, env, factor in (("2.1.2", "a", 1), ("2.13.0", "a", 0.5), ("2.1.2", "b", 0.8)):
        maker.cell(torch + env, torch=torch, env=env)
        maker.time(torch + env, PIL, 1).time(torch + env, V2, 0.7 * factor)
    maker.cell("all", torch="2.13.0", env="b").time("all", PIL, 1).time("all", V2, 0.28)
    best = document(maker.finish())["recommendation"]
    assert [step["axes"] for step in best["steps"]] == [{}, {"env": "b"}, {"torch": "2.13.0"}]
    assert [step["ratio"] for step in best["steps"]] == pytest.approx([0.7, 0.8, 0.5], rel=0.02)
    assert math.prod(step["ratio"] for step in best["steps"]) == pytest.approx(best["ratio"])
    assert [bool(step["code"]) for step in best["steps"]] == [True, False, False]


def test_code_that_gains_only_after_an_install_is_one_step_with_it(tmp_path):
    maker = Maker(tmp_path).cell("old", torch="2.1.2").cell("new", torch="2.13.0")
    maker.time("old", PIL, 1).time("old", V2, 1.2).time("new", PIL, 1).time("new", V2, 0.6)
    (step,) = document(maker.finish())["recommendation"]["steps"]
    assert (step["axes"], "v2 as T" in step["code"]) == ({"torch": "2.13.0"}, True)


def test_the_change_in_code_comes_first_also_where_an_install_replaces_it(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("fork", **FORK)
    maker.time("base", PIL, 1).time("base", V2, 0.6).time("fork", PIL, 0.3).time("fork", V2, 0.6)
    steps = document(maker.finish())["recommendation"]["steps"]
    assert [(step["cell"], step["case"]) for step in steps] == [("base", V2), ("fork", PIL)]
    assert "Image.open" in steps[1]["code"]


def test_scripts_with_equal_gains_lead_in_the_order_of_the_matrix(tmp_path):
    def make(folder):
        maker = Maker(folder, noise=0.01).cell("base").cell("other")
        for case in (SCRIPT, "script/b", "script/c"):
            maker.time("base", case, 1).time("other", case, 0.7)
        return maker

    assert {choice.family for choice in advice_of_many(tmp_path, make, 10)} == {SCRIPT}


def test_cells_that_share_all_times_keep_the_baseline(tmp_path):
    maker = Maker(tmp_path).cell("base").cell("other").time("base", PIL, 1)
    best = document(maker.shares("other", PIL, "base").finish())["recommendation"]
    assert (best["outcome"], best["ties"][0]["basis"]) == ("keep", "same-code")


def test_further_rounds_go_first_to_a_verdict_on_the_edge_that_could_change_the_advice(tmp_path):
    def urgent(name, times):
        analysis = RunAnalysis(scripts(tmp_path / name, times, noise=0.008).finish())
        assert analysis.timed["env=b", SCRIPT].verdict.word == "faster"
        return {cell for each in undecided(analysis, True)[0] for cell, _ in each.pairs}

    assert urgent("edge", {"env=a": 1, "env=b": 0.946}) == {"env=a", "env=b"}
    assert urgent("clear", {"env=a": 1, "env=b": 0.8}) == set()
    assert urgent("beaten", {"env=a": 1, "env=b": 0.946, "env=c": 0.5}) == set()
