"""Pairing torch with torchvision on conda-forge, and saying what holds `latest` back."""

from types import SimpleNamespace

import pytest

from harness.matrix.cells import Cell
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles
from harness.packages.solve.torch_pairs import series_for
from harness.packages.update.held_back import held_back

LIMITS = {
    "0.9.1": [">=1.8.0,<2.0.0a0"],
    "0.11.2": ["1.10"],
    "0.22.0": [">=2.7.0,<2.8.0a0"],
    "0.23.0": [">=2.7.1,<2.8.0a0", ">=2.8.0,<2.9.0a0"],
    "0.29.2": [">=2.14"],
    "0.30.0": [">=2.17"],
}
PAIRS = {
    "1.10.0": "0.11",
    "1.12.0": None,
    "2.7.1": "0.22",
    "2.8.0": "0.23",
    "2.9.0": None,
    "2.14.0": "0.29",
    "2.16.0": "0.29",
    "2.17.0": "0.30",
}


def test_conda_forges_builds_are_paired_by_their_metadata():
    builds = {v: [["numpy", f"pytorch {text} cpu*"] for text in own] for v, own in LIMITS.items()}
    conda = SimpleNamespace(versions=lambda _: list(PAIRS), cpu_builds=lambda _: builds)
    assert {torch: series_for(torch, conda) for torch in PAIRS} == PAIRS


def notes(axes, locked, chosen=("stack", "packages", "pillow", "python")):
    """The newest release of everything is 9.0, and needs Python 3.12."""
    pypi = SimpleNamespace(
        versions=lambda _: ["1.0", "9.0", "10.0rc1"],
        find=lambda name, version, python, kind: python != "3.11",
    )
    conda = SimpleNamespace(pythons=lambda: ["3.11", "3.12", "3.13"])
    versions = {"python": "3.12.1", "pillow": "9.0", **locked}
    files = {name: File("pypi", name, version, "", "", 0) for name, version in versions.items()}
    recipe = CellFiles((), tuple(files.values()), files["pillow"], ())
    return held_back(Cell.of(axes), recipe, chosen, SimpleNamespace(pypi=pypi, conda=conda))


@pytest.mark.parametrize(
    ("axes", "locked", "words"),
    [
        ({"torch": "latest"}, {"pytorch": "1.0"}, "write torch: latest+pypi."),
        ({"torch": "latest+pypi"}, {"pytorch": "1.0"}, "no torchvision on PyPI fits"),
        ({}, {"pillow": "1.0", "python": "3.11.9"}, "for Python 3.11. Write python: 3.12"),
        ({"numpy": "latest"}, {"numpy": "1.0"}, "latest is 1.0, not 9.0, which other packages"),
        ({"python": "latest"}, {}, "latest is 3.12, not 3.13"),
    ],
)
def test_what_holds_latest_back_is_named_with_the_way_on(axes, locked, words):
    (note,) = notes(axes, locked)
    assert words in note


def test_nothing_is_said_of_the_newest_release_a_pin_or_an_old_lock():
    assert not notes({"torch": "latest+pypi"}, {"pytorch": "9.0"})
    assert not notes({"torch": "1.0"}, {"pytorch": "1.0"})
    assert not notes({"torch": "latest"}, {"pytorch": "1.0"}, chosen=["pillow"])
