"""What the multiscale suite times."""

import json
import shutil
from collections import Counter

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]


def test_timed_blocks_have_each_size_as_often_as_a_long_epoch(project):
    project.matrix("axes: {torch: 2.13.0, pillow: 13.0.0}")
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/timed_sizes.py", project.folder / "cell")
    shutil.copy(ROOT / "tests/regressions/scene_420.jpg", project.folder)
    printed = project.run("shell", "*", "--", "python", "cell/timed_sizes.py").stdout
    found = json.loads(printed.splitlines()[-1])
    assert len(found) == 5
    for workers, sizes in found.items():
        assert sizes
        assert Counter(sizes) == dict.fromkeys(range(320, 609, 32), len(sizes) / 10), workers
