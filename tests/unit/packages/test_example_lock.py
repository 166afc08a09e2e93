"""The lock of the worked example."""

from support import ROOT

from harness.matrix.load import load
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import needed_parts

EXAMPLE = ROOT / "examples/broken-data-stream"


def test_its_lock_is_complete():
    matrix = load(EXAMPLE / "matrix.yaml")
    parts = needed_parts(matrix.cells, matrix.requirements)
    assert set(read_lock(matrix.lock_path).parts) == set(parts)
