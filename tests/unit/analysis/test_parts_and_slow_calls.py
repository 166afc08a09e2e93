"""Turns that work on different images, and calls that are slow now and then."""

import math
import random

import pytest

from harness.analysis.timing import ratios
from harness.analysis.timing.slow_calls import has_slow_calls
from harness.analysis.timing.verdicts import decide
from harness.results.blocks import BlockSeries
from harness.stored_formats import migrate_event


def blocks(block_of, rounds=4, turns=40, parts=1):
    """`block_of(round, turn)` gives the keys that differ from a block of one call of 1 ms."""
    found = {}
    for number in range(rounds):
        series = found[number, 0] = BlockSeries()
        for turn in range(turns):
            own = {"calls": 1, "wall": 0.001, **block_of(number, turn)}
            usual = {"turn": turn, "parts": parts, "cpu": own["wall"], "faults": 0, "serial": True}
            block = {"event": "block", **usual, **own}
            migrate_event(block)
            series.add(block, turn)
    return found


def judged(own, other, clock="cpu"):
    estimates = ratios.estimate({"own": ratios.pair(own, other, clock)})
    return estimates["own"].ratio, decide(estimates, 0.05)["own"].word


def test_images_count_by_the_time_that_they_take():
    before = blocks(lambda _, turn: {"wall": (0.001, 0.009)[turn % 2]}, parts=2)
    after = blocks(lambda _, turn: {"wall": (0.004, 0.009)[turn % 2]}, parts=2)
    assert judged(after, before) == (pytest.approx(1.3), "slower")
    assert ratios.seconds(after, "cpu") == pytest.approx(0.0065)


def test_a_part_of_two_images_counts_twice_in_the_time_of_a_call():
    parts = {"calls": 2, "wall": 0.002}, {"calls": 1, "wall": 0.004}
    own = blocks(lambda _, turn: parts[turn % 2], parts=2)
    assert ratios.seconds(own, "cpu") == pytest.approx(0.002)


def test_rounds_may_split_the_images_differently():
    def cell(factor):
        whole = blocks(lambda *_: {"calls": 2, "wall": 0.001 * factor + 0.003})
        split = blocks(lambda _, turn: {"wall": (0.001 * factor, 0.003)[turn % 2]}, parts=2)
        return {(0, 0): whole[0, 0], (1, 0): split[1, 0]}

    assert ratios.pair(cell(3), cell(1), "cpu").log_ratios == pytest.approx([math.log(1.5)] * 2)


STEADY = blocks(lambda *_: {}, turns=100)


@pytest.mark.parametrize("cpu", [0.101, 0.001], ids=["working", "sleeping"])
def test_one_call_in_fifty_that_triples_the_mean_is_slower(cpu):
    slow = {"wall": 0.101, "cpu": cpu, "slow": (0.1, 0.1)}
    own = blocks(lambda _, turn: slow if turn % 50 == 49 else {}, turns=100)
    assert judged(own, STEADY) == (pytest.approx(3), "slower")
    assert judged(STEADY, own) == (pytest.approx(1 / 3), "faster")
    assert ratios.seconds(own, "cpu") == pytest.approx(0.003)
    assert judged(own, own) == (pytest.approx(1), "same")


def test_slow_calls_at_random_give_the_mean():
    draw, slow = random.Random(0), {"wall": 0.101, "slow": (0.1, 0.1)}
    own = blocks(lambda *_: slow if draw.random() < 0.02 else {}, rounds=30, turns=60)
    ratio, verdict = judged(own, blocks(lambda *_: {}, rounds=30, turns=60))
    assert (ratio, verdict) == (pytest.approx(3, rel=0.2), "slower")


@pytest.mark.parametrize("clock", ["cpu", "wall"])
def test_time_that_other_processes_took_moves_nothing(clock):
    held_up = {"wall": 0.101, "cpu": 0.001, "slow": (0.1, 0.0)}
    own = blocks(lambda _, turn: held_up if turn % 5 == 0 else {}, turns=100)
    assert judged(own, STEADY, clock) == (pytest.approx(1), "same")


def timed_now(block_of, **options):
    """Blocks with `own`, which is the wall time unless others had the CPU."""

    def with_own(number, turn):
        block = block_of(number, turn)
        return {"own": block.get("wall", 0.001), **block}

    return blocks(with_own, **options)


@pytest.mark.parametrize("working", [True, False], ids=["working", "sleeping"])
@pytest.mark.parametrize(("every", "factor"), [(50, 101), (12, 4), (9, 3.5), (4, 2)])
def test_occasional_slow_calls_give_the_mean_whatever_their_size(every, factor, working):
    slow = {"wall": 0.001 * factor, "cpu": 0.001 * factor if working else 0.001}
    own = timed_now(lambda _, turn: {} if turn % every else slow, turns=900)
    other = timed_now(lambda *_: {}, turns=900)
    clock = "cpu" if working or every > 10 else "wall"
    assert judged(own, other, clock) == (pytest.approx(1 + (factor - 1) / every), "slower")
    assert has_slow_calls(own)
    assert not has_slow_calls(other)


@pytest.mark.parametrize("clock", ["cpu", "wall"])
def test_a_call_that_others_held_up_is_no_slow_call(clock):
    held_up = {"wall": 0.101, "cpu": 0.001, "own": 0.001}
    own = timed_now(lambda _, turn: {} if turn % 10 else held_up, turns=100)
    assert judged(own, timed_now(lambda *_: {}, turns=100), clock) == (pytest.approx(1), "same")


@pytest.mark.parametrize(("factor", "expected"), [(1.15, 1), (3, 3**0.2)])
def test_unlucky_processes_are_trimmed_and_far_slower_ones_count(factor, expected):
    own = timed_now(lambda number, _: {"wall": 0.001 * (1 if number % 5 else factor)}, rounds=10)
    other = timed_now(lambda *_: {}, rounds=10)
    assert judged(own, other)[0] == pytest.approx(expected)


def test_one_burst_moves_nothing():
    slow = {"wall": 0.101, "slow": (0.1, 0.1)}
    own = blocks(lambda number, turn: slow if number == 1 and turn < 5 else {}, turns=100)
    assert judged(own, STEADY) == (pytest.approx(1), "same")
