"""What follows from the options of `run`."""

import pytest

from harness.runner.request import Request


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
    assert Request(**options).gate == gate


def test_quick_runs_one_round_unless_time_is_gated():
    assert Request(quick=True, fail_on=["output"]).one_round
    assert not Request(quick=True, fail_on=["slower"]).one_round
    assert not Request(quick=True, upgrade=True).one_round
    assert not Request().one_round


def test_bisecting_gets_half_of_the_budget():
    assert Request(budget=90).rounds_budget == 90
    assert Request(budget=90, bisect=True).rounds_budget == 45
    assert Request(bisect=True).rounds_budget is None
