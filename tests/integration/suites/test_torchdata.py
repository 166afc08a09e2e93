"""TorchData as a reader of the shards suite, with real indexes and cells."""

import pytest
from support import row

from harness.packages.lock.file import read_lock

CASE = "shards/torchdata-pil"


@pytest.mark.network
def test_a_cell_that_it_does_not_fit_stays(project):
    project.matrix(
        """
        axes: {torch: [2.13.0], pillow: [13.0.0]}
        packages: [urllib3==1.24.3]
        suites: [shards]
        """
    )
    assert len(project.json("lock")["cells"]) == 1
    lock = read_lock(project.folder / "matrix.lock")
    assert ["torchdata" in str(part) for part in lock.impossible] == [True]
    assert project.json("list")["impossible"] == []


@pytest.mark.engine
def test_it_reads_what_the_other_readers_do(project):
    project.matrix("{axes: {torch: [2.13.0, none], pillow: [13.0.0]}, suites: [shards]}")
    run = project.json("run", "--quick", "--case", CASE, "--case", "shards/stream-pil")
    assert row(run, "torch2.13.0-pillow13.0.0-bundled", CASE)["seconds"] > 0
    without = row(run, "notorch-pillow13.0.0-bundled", CASE)
    assert (without["status"], without["reason"]) == ("skipped", "this cell has no torch")

    from harness.results import store

    stored = store.read(project.folder / "results")
    ours, theirs = (stored.cases[run["baseline"], c]["stages"] for c in (CASE, "shards/stream-pil"))
    assert ours == theirs
