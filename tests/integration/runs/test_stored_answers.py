"""`report` repeats what each command printed, as text and as JSON."""

import json
import subprocess

import pytest
from catalog import catalog as catalog

from harness.commands import answers
from harness.results.answer import ANSWER, AnswerKind

pytestmark = pytest.mark.engine

TWO_SHADES = """
    axes: {pillow: pillow==13.0.0, env: {light: {SHADE: 200}, dark: {SHADE: 9}}}
    suites: []
    scripts: [shade.py]
"""
SHADE = "import os\nprint(os.environ['SHADE'])"
BREAKS_IN_3 = "import {app}\nassert {app}.N < 3"
LOADER = """
    from PIL import Image

    def make():
        for _ in range(20):
            yield [Image.new("RGB", (16, 16))]
"""


def printed_again(project, *command, **options):
    """Run the command for text and for JSON, and compare `report` with each. Return the JSON."""
    text = project.run(*command, **options).stdout
    assert project.run("report").stdout == text
    found = project.json(*command, **options)
    assert project.json("report") == found
    project.run("report", "-o", "again.json")
    assert json.loads((project.folder / "again.json").read_text()) == found
    return found


@pytest.fixture
def shades(project):
    project.matrix(TWO_SHADES)
    project.write("shade.py", SHADE)
    return project


@pytest.fixture
def breaks(project, catalog):
    catalog.series("app", 3)
    project.write("job.py", catalog.text(BREAKS_IN_3))
    return project


def test_the_gate(shades):
    found = printed_again(shades, "run", "--fail-on", "output", status=1)
    assert [row["kind"] for row in found["gate"]["regressions"]] == ["output"]


def test_explain(shades):
    assert printed_again(shades, "explain", "*-light", "*-dark")["axes"] == ["env"]


def test_tune_and_its_shared_copy(project):
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    project.write("own.py", LOADER)
    found = printed_again(project, "tune", "own.py:make", "--budget", "1s")
    project.run("share", found["run"], "-o", "copy")
    assert project.json("report", "copy")["tuning"] == found["tuning"]


@pytest.mark.network
def test_upgrade_and_its_shared_copy(breaks, catalog):
    breaks.write("old.txt", catalog.text("{app}==1.0"))
    command = "upgrade", "old.txt", "--script", "job.py", "--write", "new.txt"
    found = printed_again(breaks, *command, status=1, env=catalog.settings)
    assert [row["after"] for row in found["culprits"]] == ["3.0"]
    breaks.run("share", found["run"], "-o", "copy")
    copy = breaks.json("report", "copy")
    assert (copy["held"], copy["passing"]) == (found["held"], found["passing"])


@pytest.mark.network
def test_bisect(breaks, catalog):
    command = "bisect", catalog["app"], "--good", "1.0", "--bad", "3.0", "--script", "job.py"
    found = printed_again(breaks, *command, env=catalog.settings)
    assert [change["after"] for change in found["changes"]] == ["3.0"]


@pytest.mark.network
def test_run_with_bisect(breaks, catalog):
    axes = "axes: {pillow: pillow==13.0.0, packages: {NAME: ['1.0', '3.0']}}"
    breaks.matrix(axes.replace("NAME", catalog["app"]) + "\nsuites: []\nscripts: [job.py]")
    found = printed_again(breaks, "run", "--quick", "--bisect", status=1, env=catalog.settings)
    assert [row["changes"][0]["after"] for row in found["bisections"]] == ["3.0"]


def test_git_sees_the_page_of_a_search_but_never_its_answer(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    page = tmp_path / "results/why/report.html"
    page.parent.mkdir(parents=True)
    page.touch()
    for result in ({}, {"report": str(page)}):
        folder = answers.store_search(AnswerKind.EXPLAIN, result, tmp_path / "results")
        assert (folder / ANSWER).exists()
    status = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=tmp_path, text=True)
    assert status == "?? results/why/report.html\n"
