"""The lines that a pipeline gives users to type do the work that was measured."""

import json
import shutil

import pytest
from support import ROOT

from harness.probe.catalog.pipelines import PIPELINES

pytestmark = [pytest.mark.engine, pytest.mark.network]


def test_the_code_of_each_pipeline_gives_the_same_tensor_as_its_stages(project):
    project.matrix("axes: {torch: 2.13.0, pillow: 13.0.0}")
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/pipeline_code.py", project.folder / "cell")
    shutil.copy(ROOT / "tests/regressions/scene_420.jpg", project.folder)
    printed = project.run("shell", "*", "--", "python", "cell/pipeline_code.py").stdout
    assert json.loads(printed.splitlines()[-1]) == dict.fromkeys(PIPELINES, True)
