"""A new axis is one record in harness/matrix/axes.py. These tests add two to a copy of the code."""

import csv
import io
import shutil

import pytest
from support import ROOT

RECORDS = """
    Axis("six", "The version of six.", Form.VERSION, pypi="six"),
    Axis("repeat", "How often the work is done.", variable="REPEAT"),
"""
MATRIX = """
    axes: {pillow: pillow==13.0.0, six: [1.15, '<1.17'], repeat: [1, 8]}
    exclude: {six: '<1.17', repeat: 8}
    baseline: {six: 1.15.0, repeat: 1}
    suites: []
    scripts: [work.py]
"""
SCRIPT = """
    import os
    import numpy
    import six

    REPEAT = int(os.environ["REPEAT"])

    def run():
        sum(range(20000 * REPEAT))
        return numpy.array([int(six.__version__.split(".")[1])], "uint8")
"""
PLAIN = "py3.11-notorch-pillow13.0.0-bundled"
BASELINE, SLOW, NEWER = (
    f"{PLAIN}-{ending}"
    for ending in ("six1.15.0-repeat1", "six1.15.0-repeat8", "six.lt1.17-repeat1")
)


@pytest.fixture
def env(project, tmp_path_factory):
    """Return the variables that make the command line run the copy."""
    copy = tmp_path_factory.mktemp("code")
    for folder in ("harness", "docker"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(ROOT / "matrix.lock", copy)
    source, end = copy / "harness/matrix/axes.py", "\n)\nAXES"
    source.write_text(source.read_text().replace(end, RECORDS + end))
    project.write("work.py", SCRIPT)
    project.matrix(MATRIX)
    return {"PYTHONPATH": str(copy)}


def test_list_shows_the_new_axes(project, env):
    cells = project.json("list", env=env)["cells"]
    assert {cell["id"]: (cell["axes"]["six"], cell["axes"]["repeat"]) for cell in cells} == {
        BASELINE: ("1.15.0", "1"),
        SLOW: ("1.15.0", "8"),
        NEWER: ("<1.17", "1"),
    }


def test_cells_that_leave_the_new_axes_out_keep_their_ids(project, env):
    project.matrix("axes: {pillow: pillow==13.0.0}\ninclude: {image: debian, repeat: 2}")
    cells = project.json("list", env=env)["cells"]
    assert [cell["id"] for cell in cells] == [PLAIN, "image-debian-repeat2"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [("axes: {repaet: 1}", "Did you mean 'repeat'"), ("packages: six", "the axis `six`")],
)
def test_errors_know_the_new_axes(project, env, text, advice):
    project.matrix(text)
    assert advice in project.run("list", env=env, status=2).stderr


@pytest.mark.engine
def test_a_run_installs_sets_and_reports_the_new_axes(project, env):
    document = project.json("run", "--quick", env=env)
    assert [cell["status"] for cell in document["cells"]] == ["ok"] * 3
    results = {row["cell"]: row for row in document["results"]}
    assert results[SLOW]["ratio"] > 2
    assert (results[SLOW]["max_abs_diff"], results[NEWER]["max_abs_diff"]) == (0, 1)
    effects = {(row["axis"], row["value"], row["against"]) for row in document["effects"]}
    assert effects == {("six", "<1.17", "1.15.0"), ("repeat", "8", "1")}

    assert f"{NEWER} is held at {PLAIN}-six1.16.0-repeat1" in project.run("lock", env=env).stdout
    table = project.run("report", "--format", "csv", env=env).stdout
    columns = [(row["six"], row["repeat"]) for row in csv.DictReader(io.StringIO(table))]
    assert sorted(columns) == [("1.15.0", "1"), ("1.15.0", "8"), ("<1.17", "1")]
