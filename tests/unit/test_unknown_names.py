"""An unknown name in any table is an error that gives the nearest valid name."""

from dataclasses import replace

import pytest

from harness.errors import InputError
from harness.matrix.axes import AXES, Axis, normalize
from harness.matrix.cells import Cell
from harness.probe.catalog.decoders import DECODERS
from harness.probe.protocol.failures import Failure
from harness.suites import BUILT_IN_SUITES, SUITES, Case, make_cases, requirements_of


@pytest.mark.parametrize(
    ("use", "nearest"),
    [
        (lambda: normalize("pilow", "12.1.1"), "pillow"),
        (lambda: Cell.of({"pilow": "pillow==12.1.1"}), "pillow"),
        (lambda: Cell.of({}).matches({"pilow": "pillow"}), "pillow"),
        (lambda: make_cases({"shard": {}}, (), None, 2), "shards"),
        (lambda: requirements_of(["shard"]), "shards"),
    ],
)
def test_an_unknown_axis_or_suite(use, nearest):
    with pytest.raises(InputError, match=f"Did you mean '{nearest}'"):
        use()


@pytest.mark.parametrize("mistake", [{"leader": "pilow"}, {"default": lambda v: v["pilow"]}])
def test_a_new_axis_that_names_an_unknown_one(monkeypatch, mistake):
    monkeypatch.setitem(AXES, "new", Axis("new", "", **mistake))
    with pytest.raises(InputError, match="Did you mean 'pillow'"):
        assert Cell.of({}).id


def test_a_new_case_that_names_an_unknown_suite(monkeypatch):
    suite = replace(SUITES["shards"], cases=lambda cores, data: [Case("new/a", "shard", {})])
    monkeypatch.setitem(BUILT_IN_SUITES, "new", suite)
    with pytest.raises(InputError, match="Did you mean 'shards'"):
        make_cases({"new": {}}, (), None, 2)


def test_an_unknown_decoder():
    with pytest.raises(Failure, match="Did you mean 'torchvision'"):
        DECODERS["vision"]
