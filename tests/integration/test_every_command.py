"""Each command from end to end, as a new user types it, and with the default threshold.

None of these may be marked slow, so CI runs every command for real.
"""

import json
import re
import subprocess
import sys

import pytest
import yaml
from catalog import catalog as catalog
from pictures import JPEG, TRUNCATED
from support import row, write_tar

from harness.cli.main import imgmatrix

pytestmark = pytest.mark.engine

MATRIX = """
    axes: {pillow: pillow==13.0.0, env: {a: {N: 1}, b: {N: 3}}}
    suites: []
    scripts: [work.py]
"""
WORK = """
    import os
    from PIL import Image

    def run():
        for _ in range(int(os.environ["N"])):
            small = Image.radial_gradient("L").convert("RGB").resize((100, 100))
        return small
"""
SLOWER_SINCE_3 = """
    import {app}

    def run():
        return sum(range(60_000 if {app}.N >= 3 else 20_000)) > 0
"""
WAITING_LOADER = """
    import time, torch

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 4000

        def __getitem__(self, index):
            time.sleep(0.04)
            return torch.zeros(3, 8, 8), index

    def make():
        return torch.utils.data.DataLoader(Slow(), 4)
"""
RAISING_LOADER = """
    def make():
        for index in range(50):
            yield [index / (index - 40)]

    def sound():
        return [[index] for index in range(40)]
"""


def prepare(project, matrix=MATRIX):
    project.matrix(matrix)
    project.write("work.py", WORK)
    return project


@pytest.fixture
def own(project):
    return prepare(project)


@pytest.fixture(scope="module")
def measured(new_project):
    """A project with two runs. In the second, cell b does three times the work of the first."""
    project = prepare(new_project(), MATRIX.replace("N: 3", "N: 1"))
    project.run("run", "--budget", "15s", "-o", "results/1")
    prepare(project)
    done = project.run("--json", "run", "--fail-on", "slower", "-o", "results/2", status=1)
    return project, json.loads(done.stdout)


def test_every_command_has_a_test_here():
    tested = {name.removeprefix("test_").partition("_")[0] for name in globals()}
    assert len(imgmatrix.commands) > 20
    assert set(imgmatrix.commands) - tested == set()


def test_init_writes_a_matrix_that_is_already_locked(project):
    project.run("init")
    lock = (project.folder / "matrix.lock").read_text()
    assert project.json("list")["cells"]
    project.run("lock")
    assert (project.folder / "matrix.lock").read_text() == lock


def test_schema_describes_the_keys_of_a_matrix(project):
    schema = json.loads(project.run("schema").stdout)
    assert set(yaml.safe_load(MATRIX)) < set(schema["properties"])


def test_list_names_the_cells(own):
    assert [cell["id"][-2:] for cell in own.json("list")["cells"]] == ["-a", "-b"]


@pytest.mark.network
def test_lock_pins_a_release_by_its_hash(own, catalog):
    catalog.series("app", 2)
    own.matrix(MATRIX + catalog.text("    packages: [{app}]"))
    own.run("lock", env=catalog.settings)
    older, newer = (file["hashes"]["sha256"] for file in catalog.projects[catalog["app"]])
    lock = (own.folder / "matrix.lock").read_text()
    assert (older in lock, newer in lock) == (False, True)


def test_build_proves_each_cell(own):
    assert [cell["status"] for cell in own.json("build")["cells"]] == ["ok", "ok"]


def test_shell_runs_a_command_in_a_cell(own):
    code = "import os, PIL; print(PIL.__version__, os.environ['N'])"
    assert own.run("shell", "*-b", "--", "python", "-c", code).stdout.split() == ["13.0.0", "3"]


def test_run_fails_the_gate_on_a_slower_cell(measured):
    _, document = measured
    result = row(document, "-b", "script/work")
    assert (result["verdict"], result["output_changed"]) == ("slower", False)
    assert [each["kind"] for each in document["gate"]["regressions"]] == ["slower"]


def test_report_repeats_the_run(measured):
    project, document = measured
    again = project.json("report", "results/2")
    assert (again["results"], again["gate"]) == (document["results"], document["gate"])


def test_share_keeps_the_verdicts(measured):
    project, document = measured
    project.run("share", "results/2", "-o", "shared")
    copy = project.json("report", "shared")
    assert row(copy, "-b", "script/work")["verdict"] == "slower"
    assert copy["gate"] == document["gate"]


def test_compare_finds_the_slowdown_between_two_runs(measured):
    project, _ = measured
    found = project.json("compare", "results/1", "results/2")
    assert row(found, "-b", "script/work")["changes"] == ["slower"]


def test_history_reads_both_runs_and_writes_its_page(measured):
    project, _ = measured
    found = project.json("history")
    assert found["runs"] == 2
    assert "script/work" in (project.folder / found["html"]).read_text()


def test_merge_judges_the_parts_as_one_run(project):
    prepare(project, MATRIX.replace("b: {N: 3}", "b: {N: 3}, c: {N: 5}"))
    for part in (1, 2):
        command = ("run", "--shard", f"{part}/2", "--fail-on", "slower", "-o", f"parts/{part}")
        project.execute(*command)
    merged = project.json("merge", "parts/1", "parts/2", status=1)
    assert [each["cell"][-1] for each in merged["gate"]["regressions"]] == ["b", "c"]


def test_explain_names_the_axis_of_a_slowdown(own):
    answer = own.json("explain", "*-a", "*-b")
    assert (answer["outcome"], answer["on"], answer["axes"]) == ("found", "time", ["env"])


@pytest.mark.network
def test_bisect_finds_the_release_that_is_slower(project, catalog):
    catalog.series("app", 4)
    project.write("job.py", catalog.text(SLOWER_SINCE_3))
    options = ("--good", "1.0", "--bad", "4.0", "--on", "time", "--script", "job.py")
    answer = project.json("bisect", catalog["app"], *options, env=catalog.settings)
    assert [(change["before"], change["after"]) for change in answer["changes"]] == [("2.0", "3.0")]


@pytest.mark.network
def test_upgrade_holds_back_the_release_that_is_slower(project, catalog):
    catalog.series("app", 3)
    project.write("job.py", catalog.text(SLOWER_SINCE_3))
    project.write("requirements.txt", catalog.text("{app}==1.0\n"))
    options = ("--script", "job.py", "--write", "requirements.txt")
    answer = project.json("upgrade", "requirements.txt", *options, status=1, env=catalog.settings)
    assert [(each["kind"], each["after"]) for each in answer["culprits"]] == [("slower", "3.0")]
    assert (project.folder / "requirements.txt").read_text().startswith(catalog.text("{app}==2.0"))


def test_tune_gives_workers_to_a_loader_that_waits(project):
    project.matrix("axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []")
    project.write("loader.py", WAITING_LOADER)
    options = "--step-time", "40ms", "--budget", "20s"
    tuning = project.json("tune", "loader.py:make", *options)["tuning"]
    assert (tuning["given"]["workers"], tuning["findings"]) == (0, [])
    assert tuning["best"]["workers"] >= 2
    # A batch takes 160 ms or more to load.
    assert tuning["stall"]["best"] < 0.75 < tuning["stall"]["given"]
    subprocess.run(["git", "apply", tuning["patch"]], cwd=project.folder, check=True)
    assert f"num_workers={tuning['best']['workers']}" in (project.folder / "loader.py").read_text()


def test_audit_finds_the_sample_that_raises_and_replays_it(project):
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    project.write("loader.py", RAISING_LOADER)
    found = project.json("audit", "loader.py:make", "-o", "first", status=1)
    (finding,) = found["findings"]
    assert finding["kind"] == "error"
    assert "ZeroDivisionError" in finding["message"]
    assert project.json("report", "first") == found
    again = project.run("audit", "loader.py:make", "--replay", "first", status=1)
    assert "ZeroDivisionError" in again.stdout

    sound = project.json("audit", "loader.py:sound")
    assert (sound["findings"], sound["samples"], sound["complete"]) == ([], 40, True)
    misspelled = project.run("audit", "loader.py:mak", "-o", "second", status=2)
    assert "Did you mean make?" in misspelled.stderr
    assert not (project.folder / "second").exists()


def test_check_finds_the_truncated_image(project):
    write_tar(project.folder / "a.tar", [("good.jpg", JPEG), ("cut.jpg", TRUNCATED)])
    found = project.json("check", "a.tar", status=1, engine=False)
    assert [problem["key"] for problem in found["problems"]] == ["cut"]


def test_doctor_reports_the_pillow_of_an_interpreter(project):
    version = subprocess.check_output(
        [sys.executable, "-c", "import PIL; print(PIL.__version__)"], text=True
    )
    assert version.strip() in project.run("doctor", "--python", sys.executable).stdout


def test_export_writes_a_dockerfile_with_the_cells_variables(own):
    own.run("export", "*-b", "-o", "out")
    assert re.search(r'\bN="?3', (own.folder / "out/Dockerfile").read_text())


def test_ci_writes_a_nightly_workflow(own):
    subprocess.run(["git", "init", "--quiet"], cwd=own.folder, check=True)
    *_, workflow = own.json("ci", "github", "--install", "imgmatrix")["written"]
    assert "--upgrade" in (own.folder / workflow).read_text()


def test_prune_empties_the_cache(own):
    env = {"IMGMATRIX_NAMESPACE": "nothing-built", "IMGMATRIX_CACHE": str(own.folder / "cache")}
    download = own.write("cache/imgmatrix-1/files/0123/a.whl", "a download")
    own.run("prune", "--dry-run", env=env)
    assert download.exists()
    own.run("prune", env=env)
    assert not download.exists()
