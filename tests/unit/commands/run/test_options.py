"""What follows from the options of `run`."""

import pytest

from harness.commands.run.options import RunOptions


@pytest.mark.parametrize(
    ("options", "gate"),
    [
        ({}, []),
        ({"fail_on": ["output"]}, ["output"]),
        ({"upgrade": True}, ["slower", "output", "memory", "error"]),
        ({"to": "next.lock", "fail_on": ["output"]}, ["output", "error"]),
    ],
)
def test_an_upgrade_always_fails_on_errors(options, gate):
    assert RunOptions(**options).gate == gate


def test_quick_runs_one_round_unless_time_is_gated():
    assert RunOptions(quick=True, fail_on=["output"]).one_round
    assert not RunOptions(quick=True, fail_on=["slower"]).one_round
    assert not RunOptions(quick=True, upgrade=True).one_round
    assert not RunOptions().one_round


def test_bisecting_gets_half_of_the_budget():
    assert RunOptions(budget=90).rounds_budget == 90
    assert RunOptions(budget=90, bisect=True).rounds_budget == 45
    assert RunOptions(bisect=True).rounds_budget is None
