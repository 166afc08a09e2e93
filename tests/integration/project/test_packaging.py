"""The wheel, built from the sdist, and the nox sessions."""

import json
import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv
import zipfile

import nox.project
import pytest
from support import ROOT


def sessions(folder, python=sys.executable):
    command = [python, "-m", "nox", "--script-mode", "none", "--list"]
    listing = subprocess.run(command, cwd=folder, capture_output=True, check=True, text=True)
    return re.findall(r"^[*-] (\S+)", listing.stdout, re.MULTILINE)


def test_the_noxfile_asks_for_the_projects_dependencies():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert nox.project.load_toml(ROOT / "noxfile.py")["dependencies"] == declared
    assert not [name for name in declared if re.match("pillow|torch", name, re.IGNORECASE)]


def test_nox_lists_a_build_and_a_run_for_each_cell():
    names = sessions(ROOT)
    assert {"matrix", "report", "bisect", "unit", "tests", "lint"} <= set(names)
    assert "build(py3.11-torch.latest+pypi-pillow13.0.0-ijg9e)" in names
    assert sum(name.startswith("run(") for name in names) == 10


def test_a_broken_matrix_leaves_tests_and_lint(project):
    shutil.copy(ROOT / "noxfile.py", project.folder)
    project.write("matrix.yaml", "axes: [")
    assert {"tests", "lint"} <= set(sessions(project.folder))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


@pytest.mark.network
def test_the_wheel_holds_what_init_and_builds_read(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    shipped = {"matrix.yaml", "matrix.lock", "matrix.schema.json", "noxfile.py"}
    shipped |= {f"docker/{path.name}" for path in (ROOT / "docker").iterdir() if path.is_file()}
    assert {f"harness/_shipped/{name}" for name in shipped} <= names
    assert "harness/py.typed" in names
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"harness", "imgmatrix"}


@pytest.mark.engine
@pytest.mark.network
def test_installed_elsewhere_init_and_a_cells_session_do_the_job(wheel, project):
    environment, work = project.folder / "venv", project.folder / "work"
    venv.create(environment)
    python = environment / "bin/python"
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--python", python, wheel]
    subprocess.run(install, check=True, capture_output=True)
    # This borrows the dependencies but not the checkout, as the folder's .pth files are not read.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    work.mkdir()
    subprocess.run([environment / "bin/imgmatrix", "init"], cwd=work, check=True)
    assert "tests" not in sessions(work, python)

    (work / "matrix.yaml").write_text("axes: {pillow: pillow==13.0.0, env: {a: {}, b: {}, c: {}}}")
    cell = "py3.11-notorch-pillow13.0.0-bundled"
    arguments = ["--quick", "--case", "shards/stream-pil", "--engine", project.engine]
    subprocess.run(
        [python, "-m", "nox", "-s", f"run({cell}-c)", "--", *arguments], cwd=work, check=True
    )
    report = [python, "-m", "nox", "-s", "report", "--", "--json"]
    run = json.loads(subprocess.run(report, cwd=work, check=True, capture_output=True).stdout)
    assert [(r["cell"], r["status"]) for r in run["results"]] == [
        (f"{cell}-a", "ok"),
        (f"{cell}-c", "ok"),
    ]
