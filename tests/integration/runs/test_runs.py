"""Whole runs on real cells, and their rounds."""

import re
from pathlib import Path

import pytest
from support import TWO_CELLS, WORK, events, row

pytestmark = pytest.mark.engine


def test_cells_take_turns_for_three_rounds_and_get_verdicts(project):
    project.matrix(TWO_CELLS)
    project.write("first.py", WORK)
    project.write("second.py", "print(1)")
    run = project.json("run", "-o", "out", "--budget", "1s")
    result = row(run, "-b", "script/first")
    assert result["rounds"] == 3
    assert result["ratio_low"] < result["ratio"] < result["ratio_high"]
    assert result["verdict"] is not None
    blocks = events(project.folder / "out", "block")
    turns = [blocks[start : start + 2] for start in range(0, len(blocks), 2)]
    assert all(a["turn"] == b["turn"] and a["cell"] != b["cell"] for a, b in turns)
    assert len({a["cell"] for a, _ in turns}) == 2, "the order never changed"
    outputs = [event for event in events(project.folder / "out", "case") if "stages" in event]
    assert len(outputs) == 4, "outputs are taken once"


# A script can tell the host what it saw during the blocks only by failing.
COUNTS_ITS_THAWS = """
    import signal, time, traceback
    thaws, blocks = [], []
    signal.signal(signal.SIGCONT, lambda *details: thaws.append(1))
    def run():
        blocks.extend({1 for frame in traceback.extract_stack() if frame.name == "block"})
        time.sleep(0.03)
        assert len(thaws) >= len(blocks), "never stopped and continued"
        assert len(blocks) < LAST_BLOCK, f"frozen before each of {len(blocks)} blocks"
"""


def test_a_cell_that_waits_is_frozen(project):
    project.matrix(TWO_CELLS.replace(", second.py", ""))
    project.write("first.py", COUNTS_ITS_THAWS.replace("LAST_BLOCK", "99"))
    run = project.json("run", "--quick", "-o", "out")
    assert {result["status"] for result in run["results"]} == {"ok"}
    assert len(events(project.folder / "out", "block")) == 12

    project.write("first.py", COUNTS_ITS_THAWS.replace("LAST_BLOCK", "6"))
    run = project.json("run", "--quick", status=1)
    reasons = [result["reason"] for result in run["results"]]
    assert reasons == ["AssertionError: frozen before each of 6 blocks"] * 2


def test_a_cell_that_cannot_be_built_or_started_spares_the_others(project):
    project.matrix("""
        axes: {pillow: pillow==13.0.0, env: {a: {N: 1}, broken: {PYTHONHOME: /nowhere}}}
        include: [{pillow: pillow==2.0.0, jpeg: libjpeg-turbo==3.2.0}]
        suites: []
        scripts: [first.py]
    """)
    project.write("first.py", WORK)
    run = project.json("run", "--quick", status=1)
    good, unstartable, unbuildable = run["cells"]
    assert [cell["status"] for cell in run["cells"]] == ["ok", "failed", "failed"]
    assert row(run, good["id"], "script/first")["seconds"] > 0
    assert "No module named 'encodings'" in unstartable["reason"]
    assert "Its last lines" in unbuildable["reason"]
    log = Path(re.search("The whole log is at (.*)", unbuildable["reason"])[1])
    assert log.read_text().strip().splitlines()[-1][:100] in unbuildable["reason"]
