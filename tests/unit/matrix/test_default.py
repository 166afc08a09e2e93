"""The default matrix, which `nox` runs and `init` writes."""

from support import ROOT

from harness.experiment.torchdata import files_of
from harness.matrix.load import load
from harness.packages.lock.file import read_lock
from harness.suites import Tier

DEFAULT = load(ROOT / "matrix.yaml")


def test_it_compares_the_pillows_and_libjpegs_on_the_newest_torch():
    assert len(DEFAULT.cells) >= 10
    assert {cell.torch for cell in DEFAULT.cells} == {"latest+pypi"}
    assert {cell.pillow.partition("==")[0] for cell in DEFAULT.cells} == {"pillow", "pillow-simd"}
    jpegs = {cell.jpeg.partition("==")[0] for cell in DEFAULT.cells}
    assert jpegs == {"bundled", "libjpeg-turbo", "ijg"}
    assert DEFAULT.baseline.jpeg == "bundled"


def test_every_run_has_recipes_beside_the_three_suites():
    for tier in Tier:
        suites = {case.suite for case in DEFAULT.cases(2) if case.tier <= tier}
        assert suites == {"transforms", "multiscale", "shards", "recipes"}


def test_its_lock_gives_every_cell_every_backend():
    lock = read_lock(DEFAULT.lock_path)
    for cell in DEFAULT.cells:
        versions = files_of(cell, DEFAULT.requirements, lock).versions
        assert {"torchcodec", "opencv-python-headless", "simplejpeg"} <= versions.keys()


def test_a_matrix_that_names_no_suites_means_the_first_three(project):
    matrix = load(project.write("matrix.yaml", "axes: {pillow: 13.0.0}"))
    assert list(matrix.suites) == ["transforms", "multiscale", "shards"]
    assert matrix.requirements == ("webdataset",)
