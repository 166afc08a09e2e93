"""fast_images against PIL, with real torch and real libturbojpeg."""

import shutil

import pytest
from support import ROOT

from harness.probe.catalog import unusual_files

pytestmark = [pytest.mark.engine, pytest.mark.network]

CHECKS = ROOT / "tests/in_cell/fast_images_checks.py"


def run_checks(project, matrix, examples):
    """Run the checks beside the exported files, and return the line that names libturbojpeg."""
    project.matrix(matrix)
    shutil.copy(ROOT / "matrix.lock", project.folder)
    shutil.copy(CHECKS, project.folder)
    project.run("export", "--fast-images")
    (project.folder / "unusual").mkdir()
    for number, data in enumerate(unusual_files.files()[1].values()):
        (project.folder / f"unusual/{number}.JPEG").write_bytes(data)
    printed = project.run("shell", "*", "--", "python", CHECKS.name, str(examples)).stdout
    assert printed.count("passed") == CHECKS.read_text().count("\ndef check_")
    return printed.splitlines()[0]


def test_it_behaves_as_the_newest_pillow(project):
    found = run_checks(
        project, "axes: {torch: latest+pypi, pillow: 13.0.0}\nsuites: [recipes]", 100
    )
    assert found.endswith("/libturbojpeg.so.0")


@pytest.mark.slow
@pytest.mark.parametrize(
    "axes",
    [
        "python: 3.8, torch: 1.10.0, pillow: 9.0.0",
        "python: 3.8, torch: 1.13.1, pillow: 9.5.0",
        "torch: 2.1.2, pillow: 10.4.0",
        "torch: 2.6.0, pillow: 11.3.0",
        "torch: 2.13.0, pillow: 12.3.0",
        "torch: latest+pypi, pillow: 13.0.0",
        "torch: latest+pypi, pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0",
    ],
)
def test_it_behaves_as_every_pillow(project, axes):
    assert run_checks(project, f"axes: {{{axes}}}\nsuites: []", 1000).endswith(".so.0")


@pytest.mark.slow
def test_libturbojpeg_is_not_used_where_pillow_decodes_to_other_pixels(project):
    matrix = "axes: {torch: latest+pypi, pillow: 13.0.0, jpeg: ijg==10e}\nsuites: []"
    assert run_checks(project, matrix, 300) == "libturbojpeg: None"


def test_export_keeps_a_file_that_is_there(project):
    project.write("lib/fast_images.py", "# mine")
    document = project.json("export", "--fast-images", "-o", "lib")
    assert (document["kept"], document["written"]) == (["fast_images.py"], ["libturbojpeg.so.0"])
    assert (project.folder / "lib/fast_images.py").read_text().strip() == "# mine"
    assert "Leave out CELL" in project.run("export", "*", "--fast-images", status=2).stderr
