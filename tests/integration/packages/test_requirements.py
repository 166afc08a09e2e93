"""Package axes and requirements files, with an index of the test's own."""

import csv
import io
import subprocess
import sys
from dataclasses import replace

import pytest
from servers import unique, wheel
from support import row
from uv import find_uv_bin

from harness.environment.model import Environment
from harness.environment.readers import read_requirements
from harness.matrix.cells import Cell
from harness.packages.cache import Cache
from harness.packages.files import PYPI, File
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import needed_parts, parts_of
from harness.packages.solve.cell_packages import solve_packages
from harness.packages.solve.resolver import Resolver
from harness.packages.update import missing_parts
from harness.progress import Progress

SCRIPT = """
    import numpy
    from mine import SIDE
    try:
        from {name} import LEVEL
    except ImportError:
        LEVEL = 0

    def run():
        sum(range({work}))
        return numpy.full((SIDE, SIDE), LEVEL + {shift}, "uint8")
"""
FILE = "py3.11-requirements.txt"


@pytest.fixture
def tool(project, index):
    """Publish three releases of a package, and write two scripts that return its level."""
    name = unique("tool")
    for number in (1, 2, 3):
        index.publish(name, f"{number}.0", f"LEVEL = {10 * number}")
    project.write("src/mine/__init__.py", "SIDE = 8")
    project.write("jobs/slow.py", SCRIPT.format(name=name, work=400_000, shift=0))
    project.write("jobs/fast.py", SCRIPT.format(name=name, work=4000, shift=1))
    return name


def write_matrix(project, cells, scripts="jobs/fast.py"):
    project.matrix(f"{cells}\nsuites: []\npython_path: src\nscripts: {scripts}")


def locked(project, *arguments, env=None):
    return {cell["id"]: cell for cell in project.json("lock", *arguments, env=env)["cells"]}


@pytest.mark.engine
def test_a_file_its_variants_and_a_family_run(project, index, tool):
    text = f"--extra-index-url {index.origin}/simple\n-e .\npillow==13.0.0\n{tool}==1.0\n"
    (project.folder / "requirements.txt").write_bytes(text.encode("utf-16"))
    values = ("1.0", "latest-1", "none")
    entries = [f"{{requirements: requirements.txt, packages: {{{tool}: {v}}}}}" for v in values]
    write_matrix(project, f"include: [{', '.join(entries)}]", "[[jobs/slow.py, jobs/fast.py]]")
    document = project.json("run", "--quick", env={"no_proxy": "127.0.0.1"})

    assert [cell["status"] for cell in document["cells"]] == ["ok"] * 3
    assert row(document, "latest-1", "script/slow")["max_abs_diff"] == 10
    assert row(document, f"no{tool}", "script/slow")["max_abs_diff"] == 10
    effects = {(each["axis"], each["value"], each["against"]) for each in document["effects"]}
    assert effects == {(tool, "latest-1", "1.0"), (tool, "none", "1.0")}
    within = next(each for each in document["pipelines"] if each["case"] == "script/fast")
    assert (within["against_case"], within["max_abs_diff"]) == ("script/slow", 1)
    assert within["ratio"] < 0.5
    assert any("requirements.txt:2: `-e .`" in each["message"] for each in document["warnings"])
    table = project.run("report", "--format", "csv").stdout
    assert {line[tool] for line in csv.DictReader(io.StringIO(table))} == set(values)
    assert index.origin not in (project.folder / "matrix.lock").read_text()


def test_pins_are_kept_and_what_is_not_is_listed(project, index, tool):
    app, windows, absent = unique("app"), unique("windows"), unique("absent")
    index.publish(app, "1.0", requires=[f"{tool}>=2"])
    index.publish(windows, "1.0", tag="cp311-cp311-win_amd64")
    lines = [
        f"{app}==1.0+cu124",
        f"{tool}==1.0",
        f"{windows}==1.0",
        f"{absent}==1.0+ubuntu1",
    ]
    project.write("requirements.txt", "\n".join(lines))
    write_matrix(project, "include: {requirements: requirements.txt}")
    cell = locked(project, env=index.settings)[FILE]
    assert (cell["releases"][app], cell["releases"][tool]) == ("1.0", "1.0")
    expected = (f"{app}==1.0+cu124", "conflict", windows, absent)
    assert all(word in note for word, note in zip(expected, cell["notes"], strict=True))

    index.paths.clear()
    assert locked(project, env=index.settings)[FILE] == cell
    assert not index.paths


@pytest.mark.slow
def test_what_holds_a_package_back_is_said_once_and_not_kept_in_the_lock(project, index, tool):
    index.publish(app := unique("app"), "1.0", requires=[f"{tool}<3"])
    axes = f"axes: {{pillow: pillow==13.0.0, packages: {{{tool}: latest}}}}"
    write_matrix(project, f"{axes}\npackages: {app}")
    assert project.run("lock", env=index.settings).stderr.count("note:") == 1
    assert "note:" not in project.run("lock", env=index.settings).stderr


@pytest.mark.parametrize(("torch", "fits"), [("1.0.0", True), ("2.0.0", False)])
def test_a_pin_that_needs_another_torch_is_named(project, index, monkeypatch, torch, fits):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, version in (("torch", "1.0.0"), ("torch", "2.0.0"), ("pillow", "1.0")):
        index.publish(name, version)
    index.publish(audio := unique("audio"), "1.0", requires=["torch==1.0.0"])
    file = project.write("r.txt", f"-i {index.origin}/simple\ntorch==1.0.0\n{audio}==1.0")
    cell = Cell.of_environment(read_requirements(file), {"torch": f"{torch}+pypi"})
    below = {"python": "3.11.9", "pytorch": torch, "numpy": "1.26.4"}
    stack = [File(PYPI, name, version, "", "", 0) for name, version in below.items()]
    part = parts_of(cell, ())["packages"]
    notes = solve_packages(Resolver(Cache.default()), part, stack).notes
    assert [audio in note for note in notes] == ([] if fits else [True])


def test_an_axis_keeps_the_extras_of_a_package_from_a_private_index(project, index, tool):
    """Like any index on S3, this one answers 403 for a package that it lacks."""
    index.missing = 403
    for version in ("1.0", "2.0"):
        index.publish(app := f"{tool}app", version, requires=[f'{tool}; extra == "more"'])
    project.write("r.txt", f"--extra-index-url {index.origin}/simple\n{app}[more]==1.0")
    write_matrix(project, f"include: {{requirements: r.txt, packages: {{{app}: latest}}}}")
    (cell,) = locked(project, env={"no_proxy": "127.0.0.1"}).values()
    assert (cell["releases"][app], cell["releases"][tool], cell["notes"]) == ("2.0", "3.0", [])


def test_init_names_the_newest_pillow_if_only_a_dependency_holds_it_back(project, index):
    index.publish(app := unique("app"), "1.0", requires=["pillow<2"])
    for version in ("1.0", "2.0", "3.0"):
        index.publish("pillow", version)
    project.write("r.txt", f"--index-url {index.origin}/simple\n{app}==1.0")
    project.run("init", "--from", "r.txt", env={"no_proxy": "127.0.0.1"})
    assert any("pillow3.0" in cell["id"] for cell in project.json("list")["cells"])


@pytest.fixture
def old_app(project, index):
    """Require a package whose dependency has a wheel for Python 3.10 alone."""
    app, core = unique("app"), unique("core")
    index.publish(app, "1.0", requires=[core])
    index.publish(core, "1.0", tag="cp310-cp310-manylinux2014_x86_64")
    project.write("requirements.txt", f"--index-url {index.origin}/simple\n{app}==1.0")
    return core


def test_init_names_the_nearest_release_of_a_torch_that_no_index_has(project, index):
    index.publish("torch", "2.1.0")
    project.write("r.txt", f"--index-url {index.origin}/simple\ntorch==2.1.0a0+32f93b1")
    notes = project.json("init", "--from", "r.txt", env={"no_proxy": "127.0.0.1"})["notes"]
    assert "2.1.0" in notes[0].partition("does not exist")[2]


def test_init_takes_a_python_that_the_dependencies_fit_too(project, old_app):
    project.run("init", "--from", "requirements.txt", env={"no_proxy": "127.0.0.1"})
    assert project.json("list")["baseline"] == "py3.10-requirements.txt"


@pytest.mark.slow
def test_a_lock_holds_floating_packages_until_it_is_upgraded(project, index, tool):
    project.write("requirements.txt", f"pillow==13.0.0\n{tool}")
    axes = f"axes: {{pillow: pillow==13.0.0, packages: {{{tool}: 'last:2'}}}}"
    write_matrix(project, f"{axes}\ninclude: {{requirements: requirements.txt}}")

    def releases(*arguments):
        cells = locked(project, *arguments, env=index.settings).values()
        return [cell["releases"][tool] for cell in cells]

    assert releases() == ["2.0", "3.0", "3.0"]
    index.publish(tool, "4.0")
    project.write("requirements.txt", f"pillow==13.0.0\n{tool}\nsix==1.16.0")
    with (project.folder / "matrix.yaml").open("a") as matrix:
        matrix.write("\npackages: six==1.16.0")
    assert releases() == ["2.0", "3.0", "3.0"]
    assert releases("--upgrade") == ["3.0", "4.0", "4.0"]


@pytest.mark.slow
@pytest.mark.engine
@pytest.mark.parametrize("cells", ["axes: {packages: {%s: latest}}", "include: {requirements: r}"])
def test_the_nightly_job_finds_the_release_of_a_package(project, index, tool, cells):
    project.write("r", f"pillow==13.0.0\n{tool}")
    write_matrix(project, cells.replace("%s", tool))
    project.run("lock", env=index.settings)
    for version, level in (("4.0", 30), ("5.0", 90), ("6.0", 90)):
        index.publish(tool, version, f"LEVEL = {level}")
    arguments = ("run", "--upgrade", "--bisect", "--fail-on", "output")
    document = project.json(*arguments, env=index.settings, status=1)
    (change,) = document["bisections"][0]["changes"]
    assert (change["before"], change["after"]) == ("4.0", "5.0")


@pytest.mark.slow
@pytest.mark.engine
def test_explain_names_the_package(project, index, tool):
    packages = f"{{{tool}: [1.0, latest], six: [none, 1.16.0]}}"
    write_matrix(project, f"axes: {{pillow: pillow==13.0.0, packages: {packages}}}")
    cells = ("*nosix*1.0", "*six1.16.0*latest")
    found = project.json("explain", *cells, "--on", "output", env=index.settings)
    assert (found["axes"], found["cleared"]) == ([tool], ["six"])


@pytest.mark.slow
@pytest.mark.engine
def test_a_module_that_hides_the_axis_is_a_mismatch(project):
    shadow = project.write("first/six.py", "")
    env = f"{{clean: {{}}, hidden: {{PYTHONPATH: {shadow.parent}}}}}"
    project.matrix(
        f"axes: {{pillow: pillow==13.0.0, packages: {{six: 1.16.0}}, env: {env}}}\nsuites: []"
    )
    clean, hidden = project.json("--engine", "local", "build", engine=False, status=1)["cells"]
    assert (clean["status"], hidden["status"]) == ("ok", "mismatch")
    assert str(shadow) in hidden["reason"]


@pytest.mark.slow
def test_init_from_a_venv_freezes_it(project, tool):
    uv, venv = find_uv_bin(), project.folder / ".venv"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    (local := project.folder / f"{tool}-1.0-py3-none-any.whl").write_bytes(wheel(tool, "1.0", ""))
    install = [uv, "pip", "install", "-q", "--python", venv, "pillow==12.1.1", "six==1.16.0", local]
    subprocess.run(install, check=True)
    notes = project.json("init", "--from", ".venv")["notes"]
    assert tool in notes[0]
    listed = project.json("list")
    assert listed["baseline"] == listed["cells"][0]["id"]
    pillows = [cell["axes"]["pillow"] for cell in listed["cells"]]
    assert pillows == ["pillow==12.1.1", "pillow==latest", "pillow-simd==latest"]
    assert "six==1.16.0" in (project.folder / "matrix.requirements.txt").read_text()
    assert "already exists" in project.run("init", "--from", ".venv", status=2).stderr


@pytest.mark.slow
def test_dependencies_as_of_a_date_and_pins_that_were_moved(project):
    cell = Cell.of_environment(Environment.of("r", ["requests==2.32.3", "pillow==13.0.0"]))
    dated, broken = replace(cell, as_of="2023-01-01"), cell.with_pins({"idna": "2.0"})
    project.matrix("")
    lock, parts = (
        read_lock(project.folder / "matrix.lock"),
        needed_parts([dated, broken], ()),
    )
    missing_parts.complete(lock, parts, Cache.default(), Progress())
    assert CellFiles.of(dated, (), lock).versions["idna"] == "3.4"
    assert "idna" in lock.why_impossible(broken, ())


@pytest.mark.slow
def test_init_from_a_file_with_a_cuda_torch_locks_every_pin(project):
    pins = "torch==2.6.0+cu124 torchvision==0.21.0 nvidia-cublas-cu12==12.4.5.8 numpy==2.2.2"
    project.write("requirements.txt", "\n".join([*pins.split(), "pillow==13.0.0"]))
    project.run("init", "--from", "requirements.txt")
    assert "torch: latest+pypi" in (project.folder / "matrix.yaml").read_text()
    project.matrix("include: {requirements: requirements.txt}\nsuites: []")
    cell = locked(project)[FILE]
    wanted = {"torch": "2.6.0", "torchvision": "0.21.0", "numpy": "2.2.2", "pillow": "13.0.0"}
    assert wanted.items() <= cell["releases"].items()
    assert "nvidia-cublas-cu12" in cell["notes"][-1]
