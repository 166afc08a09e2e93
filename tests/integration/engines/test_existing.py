"""A venv or a conda environment as a cell: it is used as it is, and stays as it is."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from environments import IJG_WHEEL, WHEEL, site
from support import events

from harness.commands.alternatives import alternatives, how_to_switch
from harness.commands.loader_cells import choose_cells
from harness.engines.local.activation import activated
from harness.engines.local.confined import start
from harness.engines.local.confined.supervisor import LANDLOCK, NAMESPACE
from harness.engines.target import Launch, Mount
from harness.errors import BuildError
from harness.experiment.builder import CellBuilder
from harness.experiment.proofs import prove_all
from harness.packages.lock.cell_files import AsIsFiles
from harness.packages.lock.file import Lock
from harness.progress import Progress

pytestmark = pytest.mark.engine

SECRET = "hf_0a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q"
CHECKS = """
    import os, pathlib, sys
    import from_editable, from_path

    def is_writable(folder):
        try:
            (pathlib.Path(folder) / "written").write_text("x")
        except OSError:
            return False
        return True

    assert not any(name.startswith("MALLOC_") for name in os.environ)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
    assert os.environ["VIRTUAL_ENV"] == sys.prefix
    assert is_writable(os.path.expanduser("~/.cache"))
    assert not is_writable(os.path.expanduser("~"))
    assert not is_writable(os.path.expanduser("~/.cache/data"))
    assert not is_writable(sys.prefix)

    def run():
        return from_editable.VALUE + from_path.VALUE
"""
SPAWNS = """
    import subprocess, sys
    import PIL

    def run():
        code = "import PIL; print(PIL.__version__)"
        other = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
        assert other == PIL.__version__
"""


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def add_package(environment, name, version, requires=None):
    folder = site(environment) / f"{name}-{version}.dist-info"
    folder.mkdir()
    needs = f"Requires-Dist: {requires}\n" if requires else ""
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")
    return folder


@pytest.fixture
def dead_address():
    """A port of our own that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


def test_a_venv_runs_as_it_is_and_its_changes_are_noticed(project, copy, dead_address):
    venv, folder = copy(WHEEL), project.folder
    project.write("project/from_editable.py", "VALUE = 1")
    project.write("lib/from_path.py", "VALUE = 2")
    project.write("home/.cache/data/label.txt", "cat")
    project.write("cases/checks.py", CHECKS)
    project.write("cases/leaks.py", "import os\nraise ValueError(os.environ['HF_TOKEN'])")
    (site(venv) / "project.pth").write_text(str(folder / "project"))
    project.write(
        "matrix.yaml",
        """
        include: [{environment: venv}]
        suites: []
        scripts: [cases/checks.py, cases/leaks.py]
        python_path: [home/.cache/data]
        """,
    )
    env = {
        **dict.fromkeys(("DOCKER_HOST", "PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), dead_address),
        "IMGMATRIX_CACHE": str(folder / "cache"),
        "HOME": str(folder / "home"),
        "PYTHONPATH": f"{Path(__file__).parents[3]}:lib",
        "HF_TOKEN": SECRET,
        "CUDA_VISIBLE_DEVICES": "3",
    }
    watched = [venv, folder / "project", folder / "lib"]
    before = list(map(snapshot, watched))

    def run(*options):
        done = project.execute("--json", "run", "--quick", *options, env=env, engine=False)
        assert done.stdout, done.stderr
        return json.loads(done.stdout), done.stderr

    document, _ = run("-o", "runs/first")
    (cell,) = document["cells"]
    assert (cell["id"], cell["status"]) == ("environment-venv", "ok")
    assert cell["loaded"]["pillow"] == cell["releases"]["pillow"] == "13.0.0"
    checks, leaks = document["results"]
    assert (checks["status"], checks["reason"]) == ("ok", None)
    assert leaks["reason"].startswith("ValueError")
    assert list(map(snapshot, watched)) == before
    assert not (folder / "matrix.lock").exists()
    stored = (path for name in ("runs", "cache") for path in (folder / name).rglob("*"))
    assert not any(path.is_file() and SECRET.encode() in path.read_bytes() for path in stored)

    shutil.copytree(folder / "runs/first", folder / "runs/second")
    assert "has changed" not in run("-o", "runs/second", "--resume")[1]
    add_package(venv, "added", "1.0")
    assert "environment-venv has changed" in run("-o", "runs/second", "--resume")[1]
    compared = project.json("compare", "runs/first", "runs/second", engine=False)
    (move,) = compared["cells"][0]["packages"]
    assert (move["name"], move["before"], move["after"]) == ("added", None, "1.0")
    project.write("project/from_editable.py", "VALUE = 10")
    assert "environment-venv has changed" in run("-o", "runs/second", "--resume")[1]

    shown = project.run("shell", "*", "--", "printenv", "VIRTUAL_ENV", env=env, engine=False)
    assert shown.stdout.strip() == str(venv)
    refused = project.run("export", "*", status=2, env=env, engine=False)
    assert "is your own environment" in refused.stderr


def test_a_pillow_is_laid_over_it_also_in_the_processes_that_it_starts(project, copy):
    venv = copy(IJG_WHEEL)
    project.write("spawns.py", SPAWNS)
    project.matrix("""
        include:
          - {environment: venv}
          - {environment: venv, pillow: pillow==9.4.0, jpeg: bundled}
        suites: []
        scripts: [spawns.py]
    """)
    before = snapshot(venv)
    document = project.json("run", "--quick", "-o", "run", engine=False)
    loaded = {cell["id"]: cell["loaded"]["pillow"] for cell in document["cells"]}
    assert loaded == {"environment-venv": "8.4.0", "environment-venv-pillow9.4.0": "9.4.0"}
    assert [row["status"] for row in document["results"]] == ["ok", "ok"]
    assert len({event["id"] for event in events(project.folder / "run", "image")}) == 2
    assert snapshot(venv) == before


def test_a_conda_environment_gets_the_variables_of_its_activation(project):
    project.write("conda/conda-meta/state", '{"env_vars": {"SET": "by the user"}}')
    project.write("conda/etc/conda/env_vars.d/a.json", '{"SET": "by a package", "OWN": "1"}')
    project.write("conda/etc/conda/activate.d/a.sh", 'echo hello; export LIB="$CONDA_PREFIX/lib"')
    prefix = project.folder / "conda"
    found = activated(prefix / "bin/python", {"PATH": os.defpath})
    assert (found["SET"], found["OWN"], found["LIB"]) == ("by the user", "1", f"{prefix}/lib")
    assert found["PATH"] == f"{prefix}/bin:{os.defpath}"
    assert activated(prefix / "bin/python", found) == found


def opened(environment):
    matrix = choose_cells(None, None, python=str(environment)).matrix
    builder = CellBuilder(None, Progress(), matrix.cells)
    (built,) = builder.build_cells({matrix.baseline: AsIsFiles()})
    return built, builder


@pytest.mark.parametrize("mechanism", [NAMESPACE, LANDLOCK])
def test_a_case_writes_in_a_cache_but_not_in_its_data_there(cell, project, monkeypatch, mechanism):
    if problem := start.why_unusable(mechanism):
        pytest.skip(f"this kernel does not allow {mechanism}: {problem}")
    monkeypatch.setattr(start, "mechanism", lambda: mechanism)
    monkeypatch.setenv("HF_HOME", str(project.folder / "hf"))
    lock, label = project.write("hf/hub/lock", "old"), project.write("hf/data/label", "old")
    built, _ = opened(cell(WHEEL))
    for file in (lock, label):
        arguments = ["-c", "import sys; open(sys.argv[1], 'w').write('new')", str(file)]
        with built.runtime.target.start(Launch(arguments, [Mount("data", label.parent)])) as case:
            case.wait(120)
    assert (lock.read_text(), label.read_text()) == ("new", "old")


def test_an_environment_without_pillow_is_a_cell_too(copy):
    venv = copy(WHEEL)
    for path in (site(venv) / "PIL", *site(venv).glob("pillow*")):
        shutil.rmtree(path)
    built, builder = opened(venv)
    assert prove_all([built], builder.cache, Progress())[built.cell.id]["status"] == "ok"
    assert "has no Pillow" in alternatives(built, Lock(), builder).notes[0]


def test_pillow_simd_is_given_up_with_a_reason(copy, monkeypatch, tmp_path, dead_address):
    venv = copy(WHEEL)
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("PIP_INDEX_URL", dead_address)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", dead_address)
    monkeypatch.setattr("harness.commands.alternatives.NETWORK_SECONDS", 0.2)

    def note():
        built, builder = opened(venv)
        found = alternatives(built, Lock(), builder)
        assert not found.built
        return found.notes[0]

    add_package(venv, "optional", "1.0", "pillow>=13; extra == 'images'")
    assert "cannot both be reached" in note()
    add_package(venv, "newer", "1.0", "Pillow (>=13)")
    assert "newer needs pillow>=13" in note()


def test_a_failed_build_of_pillow_simd_is_not_repeated(copy, monkeypatch, tmp_path):
    venv = copy(WHEEL)
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "empty"))
    built, builder = opened(venv)
    builds = []

    def fail(overlay, engine):
        builds.append(overlay)
        raise BuildError("the compiler crashed")

    monkeypatch.setattr("harness.experiment.user_cells.install_overlay", fail)
    notes = [alternatives(built, Lock(), builder).notes[0] for _ in range(2)]
    assert len(builds) == 1
    assert all("the compiler crashed" in note for note in notes)
    Path(notes[1].rpartition("delete ")[2].rstrip(".")).unlink()
    alternatives(built, Lock(), builder)
    assert len(builds) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("installer", "tool"), [("pip", "-m pip"), ("uv", "uv pip"), ("conda", "PYTHONPATH")]
)
def test_the_advice_installs_the_pillow_simd_that_was_measured(copy, tmp_path, installer, tool):
    from uv import find_uv_bin

    venv = copy(WHEEL)
    python = venv / "bin/python"
    next(site(venv).glob("pillow-*.dist-info")).joinpath("INSTALLER").write_text(installer)
    if installer == "pip":
        subprocess.run([python, "-m", "ensurepip"], check=True, capture_output=True)
    first, builder = opened(venv)
    (built,) = alternatives(first, Lock(), builder).built
    outcome = prove_all([built], builder.cache, Progress())[built.cell.id]
    assert outcome["status"] == "ok"
    assert outcome["proof"]["simd"] == built.cell.simd

    switch = how_to_switch(built, tmp_path / "a run", builder)
    assert "security fixes" in switch.notes[0]
    assert tool in switch.lines[-1]
    show = f"{python} -c 'from PIL import Image, _imaging; print(_imaging.__file__)'"
    env = {**os.environ, "PATH": f"{Path(find_uv_bin()).parent}:{os.defpath}"}
    script = "\n".join([*switch.lines, show])
    printed = subprocess.check_output(["sh", "-ec", script], env=env, text=True)
    loaded = Path(printed.splitlines()[-1])
    assert loaded.is_relative_to(tmp_path)
    assert loaded.read_bytes() == Path(outcome["proof"]["pillow_file"]).read_bytes()
