"""Cells that this machine cannot run."""

import pytest
from support import ROOT

from harness.engines import host
from harness.experiment.builder import CellBuilder
from harness.matrix.load import load
from harness.packages.lock.file import read_lock
from harness.progress import Progress


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.glob("cache/*/files/*")), "something was downloaded"


def test_cells_that_the_cpu_cannot_run_are_skipped(cache, monkeypatch):
    monkeypatch.setattr(host, "cpu_info", lambda: {"flags": "sse4_1 sse4_2 avx"})
    matrix = load(ROOT / "tests/cells/matrix.yaml")
    cells = [cell for cell in matrix.cells if cell.simd == "avx2"]
    built = CellBuilder("local", Progress()).build(cells, (), read_lock(matrix.lock_path))
    assert {(item.status, item.reason) for item in built} == {("skipped", "this CPU has no AVX2")}
    assert host.why_cpu_cannot_run("sse4") is None
