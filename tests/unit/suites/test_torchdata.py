"""TorchData as a reader of the shards suite."""

from support import ROOT

from harness.experiment.torchdata import with_torchdata
from harness.matrix.load import load
from harness.packages.lock.file import read_lock
from harness.suites import Tier

CASE = "shards/torchdata-pil"


def usual_cases(matrix):
    return [case.id for case in matrix.cases(2) if case.tier <= Tier.DEFAULT]


def test_it_belongs_to_the_full_run_unless_it_is_named(project):
    default = load(ROOT / "tests/cells/matrix.yaml")
    assert CASE not in usual_cases(default)
    assert CASE in [case.id for case in default.cases(2)]
    named = load(project.write("matrix.yaml", "suites: {shards: {readers: [torchdata]}}"))
    assert usual_cases(named) == [CASE]


def test_an_unknown_reader_is_refused(project):
    project.write("matrix.yaml", "suites: {shards: {readers: [torchdat]}}")
    assert "Did you mean 'torchdata'?" in project.run("list", status=2).stderr


def test_each_torch_gets_its_own_release():
    matrix = load(ROOT / "tests/cells/matrix.yaml")
    lock = read_lock(matrix.lock_path)
    added = {c.torch: with_torchdata(c, matrix.requirements, lock)[-1] for c in matrix.cells}
    assert added == {"2.1.2": "torchdata==0.7.1", "2.13.0": "torchdata==0.9.0"}
