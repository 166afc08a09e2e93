"""Which cases the suites give, and how cases are selected."""

import pytest
from support import ROOT

from harness.errors import InputError
from harness.matrix.load import load
from harness.matrix.selection import select_cases
from harness.suites import Tier

DEFAULT = load(ROOT / "tests/cells/matrix.yaml")


@pytest.fixture
def read(project):
    return lambda text: load(project.write("matrix.yaml", text))


def ids(cells):
    return [cell.id for cell in cells]


@pytest.mark.parametrize(("cores", "threads"), [(2, 2), (64, 6)])
def test_the_three_sizes_of_run(cores, threads):
    cases = DEFAULT.cases(cores)
    quick, usual, full = (select_cases(cases, (), tier) for tier in Tier)
    assert (len(quick), len(usual), len(full)) == (6, 16, len(cases))
    for chosen in (quick, usual):
        assert {case.suite for case in chosen} == {"transforms", "multiscale", "shards"}
    for name in ("pil", "pil-tensor", "read-image", "read-image-jit"):
        assert f"transforms/{name}/500to224/t1" in ids(usual)
        assert f"transforms/{name}/64to224/t{threads}" in ids(full)


def test_globs_choose_among_all_cases():
    cases = DEFAULT.cases(2)
    assert len(select_cases(cases, ["multiscale"], Tier.QUICK)) == 4
    with pytest.raises(InputError, match="Did you mean 'shards/stream-pil'"):
        select_cases(cases, ["shards/steam-pil"], Tier.FULL)


def test_what_options_ask_for_is_in_the_default_run(read):
    matrix = read("suites: {transforms: {sizes: [96to32, 300], threads: 3, image: random}}")
    chosen = ids(select_cases(matrix.cases(2), (), Tier.DEFAULT))
    assert {"transforms/pil/96to32/t3/random", "transforms/v2-uint8/300to224/t3/random"} <= set(
        chosen
    )
    assert matrix.requirements == ()
