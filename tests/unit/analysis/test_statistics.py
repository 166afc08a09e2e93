"""Seeded simulations. `nox -s calibrate` measures the same rates on real processes."""

import math
import random
from collections import Counter

import pytest

from harness.analysis.timing.ratios import (
    Estimate,
    RoundRatios,
    choose_clock,
    estimate,
    pair,
    seconds,
)
from harness.analysis.timing.timings import timings
from harness.analysis.timing.verdicts import decide
from harness.results.blocks import BlockSeries
from harness.results.plan import Plan, PlannedCase, PlannedCell
from harness.results.run import Run


def blocks(times, **fields):
    """From a list of times for each round."""
    found = {(number, 0): BlockSeries() for number in range(len(times))}
    for spell, own in zip(found.values(), times, strict=True):
        for turn, time in enumerate(own):
            used = {"calls": 1, "wall": time, "cpu": time, "faults": 0, "serial": True}
            if time:
                spell.add({"turn": turn, **used, **fields}, turn)
    return found


def simulate(generator, truths, noise, cases=5, most_rounds=12):
    """A run as the product holds it: three rounds, then more for what is inconclusive."""
    found = {(case, cell): [] for case in range(cases) for cell in truths}
    wanted = set(found)
    for number in range(most_rounds):
        baseline = [generator.gauss(0, noise(None)) for _ in range(cases)]
        for case, cell in sorted(wanted):
            own = math.log(truths[cell]) + generator.gauss(0, noise(cell))
            found[case, cell].append(own - baseline[case])
        estimates = {
            (case, cell): value
            for case in range(cases)
            for cell, value in estimate({c: RoundRatios(found[case, c]) for c in truths}).items()
        }
        verdicts = decide(estimates, 0.03)
        if number >= 2:
            wanted = {key for key in found if verdicts[key].word == "inconclusive"}
    return [(cell, verdicts[case, cell].word, estimates[case, cell]) for case, cell in found]


def outcomes(truths, noise, runs=40):
    generator = random.Random(1)
    return [row for _ in range(runs) for row in simulate(generator, truths, noise)]


@pytest.mark.parametrize(
    "noise", [lambda cell: 0.01, lambda cell: 0.08, lambda cell: 0.06 if cell == "a" else 0.02]
)
def test_identical_cells_raise_few_alarms_however_often_we_look(noise):
    found = outcomes(dict.fromkeys("abcde", 1.0), noise)
    assert sum(word in ("faster", "slower") for _, word, _ in found) <= 0.01 * len(found)
    assert sum(e.interval[0] <= 1 <= e.interval[1] for _, _, e in found) >= 0.9 * len(found)


def test_planted_changes_are_found_and_no_change_is_called_the_same():
    truths = {"same": 1.0, "also": 1.0, "5%": 1.05, "10%": 1.1, "gain": 0.8}
    counts = Counter((cell, word) for cell, word, _ in outcomes(truths, lambda cell: 0.01))
    assert counts["same", "same"] >= 0.8 * 200
    assert counts["5%", "slower"] >= 0.9 * 200
    assert counts["10%", "slower"] == counts["gain", "faster"] == 200


def test_a_certain_difference_within_the_threshold_is_the_same():
    assert decide({"a": Estimate(0.02, 5, 0.002, 20)}, 0.05)["a"].word == "same"


def test_one_round_gives_no_verdict_and_two_are_inconclusive():
    found = decide(estimate({"one": RoundRatios([1.0]), "two": RoundRatios([1.0, 1.01])}), 0.05)
    assert (found["one"].word, found["two"].word) == (None, "inconclusive")


def test_an_inconclusive_result_says_what_it_could_have_seen():
    unclear = decide({"a": Estimate(0.01, 4, 0.05, 8)}, 0.05)["a"]
    assert unclear.word == "inconclusive"
    assert (
        decide({"a": Estimate(math.log1p(unclear.detectable), 4, 0.05, 8)}, 0.05)["a"].word
        == "slower"
    )


def test_drift_cancels_and_a_burst_is_ignored():
    drift = [1, 1.3, 1.7, 2, 2.6, 3, 3.1, 4]
    slower = [1.1 * time for time in drift]
    slower[3] *= 5
    (log_ratio,) = pair(blocks([slower]), blocks([drift]), "cpu").log_ratios
    assert math.exp(log_ratio) == pytest.approx(1.1)


def test_only_turns_that_both_took_are_paired():
    (log_ratio,) = pair(blocks([[2, None, 6, 8]]), blocks([[1, 9, 3]]), "cpu").log_ratios
    assert math.exp(log_ratio) == pytest.approx(2)


def test_a_loaders_blocks_are_summed():
    uneven, even = blocks([[0.1, 3.9, 0.1, 3.9]], summed=True), blocks([[1, 1, 1, 1]], summed=True)
    assert seconds(uneven, "wall") == pytest.approx(2)
    assert pair(uneven, even, "wall").log_ratios == [pytest.approx(math.log(2))]


def test_one_cell_that_waits_puts_the_case_on_the_wall_clock():
    assert choose_clock([blocks([[1, 1]]), blocks([[1, 1]])]) == "cpu"
    assert choose_clock([blocks([[1, 1]]), blocks([[1, 1]], serial=False)]) == "wall"


def test_sixty_looks_together_keep_to_the_error_rate():
    """With a threshold of nothing, only the correction for looking again holds alarms back."""
    generator, alarms = random.Random(2), 0
    for _ in range(200):
        rounds = [generator.gauss(0, 0.5) for _ in range(60)]
        looks = (decide(estimate({"a": RoundRatios(rounds[:n])}), 1e-9)["a"] for n in range(3, 61))
        alarms += any(look.word != "inconclusive" for look in looks)
    assert alarms <= 0.05 * 200


def test_a_change_of_speed_within_a_turn_is_divided_out(tmp_path):
    generator, truths = random.Random(3), {f"c{number}": 1 + number / 50 for number in range(20)}
    cells = [PlannedCell(cell, {}) for cell in truths]
    run = Run(tmp_path, Plan("", "", "local", "c0", cells, [PlannedCase("x")], 0.05, 2, 0, {}))
    slowness = 1.0
    for cell in truths:
        run.apply({"event": "cell", "cell": cell, "status": "ok"})
        run.apply({"event": "case", "cell": cell, "case": "x", "status": "ok"})
    for turn in range(8):
        for cell in generator.sample(list(truths), len(truths)):
            slowness = 2.5 - slowness if generator.random() < 0.1 else slowness
            block = {
                "calls": 1,
                "cpu": truths[cell] * slowness,
                "wall": 1,
                "faults": 0,
                "serial": True,
            }
            place = {"cell": cell, "case": "x", "round": 0, "group": 0, "turn": turn}
            run.apply({"event": "block", **place, **block})

    def error(log_ratios):
        return math.dist(log_ratios, [math.log(truths[cell]) for cell in others])

    others = list(truths)[1:]
    plain = [pair(run.blocks[c, "x"], run.blocks["c0", "x"], "cpu").log_ratios[0] for c in others]
    found = timings(run)
    assert error([found[c, "x"].estimate.log_ratio for c in others]) < error(plain) / 3


@pytest.mark.parametrize(("change", "most"), [(1.03, 0.1), (1.05, 0.005)])
def test_a_change_from_the_threshold_up_is_seldom_called_the_same(change, most):
    truths = {"a": 1.0, "b": 1.0, "c": 1.0, "changed": change}
    for noise in (0.005, 0.015):
        words = [
            word for cell, word, _ in outcomes(truths, lambda _, n=noise: n) if cell == "changed"
        ]
        assert words.count("same") <= most * len(words)
