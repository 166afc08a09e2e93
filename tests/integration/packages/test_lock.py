"""`lock`, against the real package indexes."""

import json

import pytest


@pytest.mark.network
@pytest.mark.parametrize(
    ("line", "nearest"),
    [
        ("axes: {pillow: pillow==9.6.0}", "9.5.0, 10.0.0"),
        ("axes: {pillow: pillow-simd==9.5.0}", "9.5.0.post0"),
        ("axes: {torch: 2.1.9}", "2.1.2"),
        ("axes: {jpeg: libjpeg-turbo==2.1.9}", "2.1.5.1, 3.0.0"),
        ("axes: {python: 3.99}", "The nearest versions are 3."),
        ("packages: [numpy==1.24.9]", "1.24.4, 1.25.0"),
    ],
)
def test_a_version_that_does_not_exist_names_its_neighbours(project, line, nearest):
    project.matrix(f"suites: []\n{line}")
    before = (project.folder / "matrix.lock").read_text()
    message = project.json("lock", status=2)["error"]["message"]
    assert message.startswith("matrix.yaml:2: ")
    assert nearest in message
    assert (project.folder / "matrix.lock").read_text() == before


@pytest.mark.network
def test_what_only_the_index_can_rule_out_is_kept_in_the_lock(project):
    project.matrix("axes: {pillow: [pillow==8.0.0, pillow==13.0.0]}\nsuites: []")
    assert "left out" in project.run("lock").stderr
    listing = project.json("list")
    assert [cell["id"] for cell in listing["cells"]] == [listing["baseline"]]
    assert listing["impossible"][0]["reason"] == "pillow 8.0.0 has no wheel for Python 3.11"


@pytest.mark.network
def test_packages_are_laid_over_the_stack_and_never_bring_a_pillow(project):
    project.matrix("axes: {torch: 2.1.2, pillow: pillow==13.0.0}\nsuites: []\npackages: [imageio]")
    project.run("lock")
    parts = json.loads((project.folder / "matrix.lock").read_text())["parts"]
    names = {file["name"] for file in parts["packages python=3.11 torch=2.1.2 imageio"]}
    assert names & {"imageio", "numpy", "pillow"} == {"imageio"}
