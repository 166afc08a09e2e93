"""Real cells that run identical code are timed once, and the workers wake each other."""

import pytest
from support import TWO_CELLS, WORK, events, row

from harness.commands.cells import build_matrix
from harness.experiment.builder import CellBuilder
from harness.matrix.load import load
from harness.measure.handover import HandoverPipes
from harness.measure.worker import Runtime, Worker
from harness.progress import Progress

pytestmark = [pytest.mark.engine, pytest.mark.network]

BY_TORCHVISION, BY_PIL = "transforms/decode-torchvision/500", "transforms/decode-pil/500"
PILLOWS = """
    axes: {torch: 2.13.0, pillow: pillow==13.0.0, jpeg: bundled}
    include:
      - {pillow: pillow==12.1.1, jpeg: libjpeg-turbo==3.2.0}
      - {env: {plain: {JSIMD_FORCENONE: 1}}}
    scripts: [own.py]
"""


def timed_cells(folder, case):
    return {block["cell"] for block in events(folder, "block") if block["case"] == case}


def test_only_identical_code_under_the_same_variables_shares_a_time(project):
    project.matrix(PILLOWS)
    project.write("own.py", "def run():\n    return sum(range(1000))")
    cases = [f"--case={case}" for case in (BY_TORCHVISION, BY_PIL, "script/own")]
    document = project.json("run", "--quick", "-o", "once", *cases)

    same = row(document, "turbo3.2.0", BY_TORCHVISION)
    assert (same["verdict"], same["basis"], same["ratio"]) == ("same", "same-code", 1)
    assert same["seconds"] == row(document, "bundled", BY_TORCHVISION)["seconds"]
    assert {"torch", "torchvision"} <= set(same["ran"])
    assert "pillow" not in same["ran"]
    assert len(timed_cells(project.folder / "once", BY_TORCHVISION)) == 2
    assert row(document, "plain", BY_TORCHVISION)["basis"] == "measured"

    other = row(document, "turbo3.2.0", BY_PIL)
    assert other["basis"] == "measured"
    assert {"pillow", "libjpeg-turbo"} <= set(other["ran"])
    assert "torch" not in other["ran"]
    assert len(timed_cells(project.folder / "once", "script/own")) == 3

    # These cells are proved by now, so their workers leave out torch._dynamo.
    options = "--measure-all", "--cell=*turbo*", cases[0]
    everything = project.json("run", "--quick", "-o", "all", *options)
    measured = row(everything, "turbo3.2.0", BY_TORCHVISION)
    assert (measured["basis"], measured["output_changed"]) == ("measured", False)
    assert len(timed_cells(project.folder / "all", BY_TORCHVISION)) == 2


def test_a_case_that_crashes_in_its_turn_leaves_the_other_cell_its_blocks(project):
    project.matrix(TWO_CELLS)
    project.write("first.py", WORK)
    # Only the process that is timed is pinned to one CPU, and only after its warm-up.
    crash = "\n    if N == 4 and len(os.sched_getaffinity(0)) < CPUS:\n        os.abort()"
    project.write(
        "second.py", WORK.replace("\n", "\nCPUS = len(os.sched_getaffinity(0))\n", 1) + crash
    )
    document = project.json("run", "--quick", "-o", "run", status=1)
    assert row(document, "-b", "script/second")["reason"] == "crashed: killed by SIGABRT"
    assert row(document, "-a", "script/second")["seconds"] > 0
    turns = [b["turn"] for b in events(project.folder / "run", "block") if "first" in b["case"]]
    assert turns == sorted(2 * list(range(len(turns) // 2)))
    assert turns


def test_workers_in_real_cells_reach_each_other(project, tmp_path):
    path = project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: [shards]")
    (built,) = build_matrix(load(path), [], CellBuilder(project.engine, Progress())).built
    with HandoverPipes(["near", "far"], tmp_path) as handover:
        for name, mounts in (("near", [handover.mount]), ("far", [])):
            worker = Worker(Runtime(name, built.runtime.target), [], mounts, None)
            handover.callback(worker.close)
            if not mounts:
                (handover.mount.path / "1").unlink()
            handover.connect(worker)
        assert handover.reaches([("near", "x")])
        assert not handover.reaches([("near", "x"), ("far", "x")])
