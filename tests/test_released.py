"""Runs and locks as a release stored them. Every later one must open them whole.

The files under `released/` are never edited. A new format gets a new folder beside them.
"""

import json
import shutil

import pytest
from support import ROOT

from harness.packages.locking.lock import read_lock

FORMATS = sorted((ROOT / "tests/released").iterdir())
KEPT = ("cell", "against", "case", "status", "verdict", "max_abs_diff", "output_changed")


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_the_run_gives_the_results_that_it_gave(project, folder):
    shutil.copytree(folder, project.folder / "stored")
    then, now = (
        json.loads((folder / "expected.json").read_text()),
        project.json("report", "stored/run"),
    )
    assert [cell["loaded"] for cell in then["cells"]] == [
        {key: new["loaded"][key] for key in old["loaded"]}
        for old, new in zip(then["cells"], now["cells"], strict=True)
    ]
    for old, new in zip(then["results"], now["results"], strict=True):
        assert [new[key] for key in KEPT] == [old[key] for key in KEPT]
        assert new["ratio"] == pytest.approx(old["ratio"], rel=0.05)
    assert now["gate"]["passed"] is then["gate"]["passed"] is False
    project.run("report", "stored/run", "-o", "page.html")
    assert project.json("compare", "stored/run", "stored/run")["results"]
    assert project.json("history", "stored")["changes"]


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_the_lock_holds_its_matrix_with_no_index(project, folder):
    shutil.copy(folder / "matrix.yaml", project.folder)
    shutil.copy(ROOT / "tests/regressions/thumbnail_draft_slow.py", project.folder)
    shutil.copy(folder / "run/matrix.lock", project.folder)
    offline = dict.fromkeys(("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), "http://index.invalid")
    (cell,) = project.json("lock", env=offline)["cells"]
    assert cell["releases"]["pillow"] == "9.2.0"
    assert read_lock(project.folder / "matrix.lock") == read_lock(folder / "run/matrix.lock")
