"""The nox sessions stay, and the noxfiles and workflows that a release wrote still run."""

import json
import re
import shutil

import pytest
import yaml
from support import ROOT
from surfaces import RELEASED, differences, every_surface, read_json, shell


def lost_sessions(surface, name, folder):
    listed = re.findall(r"(?m)^[*-] (\S+)", shell(folder, "nox --script-mode none --list"))
    return set(read_json(surface / "sessions.json")[name]) - set(listed)


# The sessions for cells follow the matrix, so these use the matrix of the release.
@every_surface
def test_the_repository_keeps_its_nox_sessions(project, surface):
    for path in ("noxfile.py", "pyproject.toml"):
        shutil.copy(ROOT / path, project.folder)
    shutil.copy(surface / "project/default.yaml", project.folder / "matrix.yaml")
    assert lost_sessions(surface, "repository", project.folder) == set()


@every_surface
def test_init_keeps_its_nox_sessions(project, surface):
    project.run("init")
    shutil.copy(surface / "project/default.yaml", project.folder / "matrix.yaml")
    assert lost_sessions(surface, "init", project.folder) == set()


@pytest.mark.engine
@every_surface
def test_a_released_noxfile_still_runs(user, surface):
    def nox(session, more=""):
        script = f"nox -s '{session}' -- --engine {user.engine} --json {more}"
        return json.loads(shell(user.folder, script))

    assert lost_sessions(surface, "project", user.folder) == set()
    cell = "py3.11-notorch-pillow13.0.0-bundled-b"
    assert {found["id"]: found["status"] for found in nox(f"build({cell})")["cells"]}[cell] == "ok"
    ran = nox(f"run({cell})", "--quick --case script/alone")
    assert [row["status"] for row in ran["results"]] == ["ok", "ok"]
    assert nox("report")["results"] == ran["results"]


def github_scripts(folder):
    """Yield each shell step of the workflow, with its variables."""
    flow = yaml.safe_load((folder / "github.yml").read_text())
    for job in flow["jobs"].values():
        for shard in job.get("strategy", {"matrix": {"shard": [0]}})["matrix"]["shard"]:
            variables = flow["env"] | {"SHARD": str(shard), "NIGHT": "1"}
            variables["GITHUB_STEP_SUMMARY"] = str(folder / "step-summary.md")
            yield from ((step["run"], variables) for step in job["steps"] if "run" in step)


def gitlab_scripts(folder):
    """Yield the script of each job of the pipeline, with its variables."""
    flow = yaml.safe_load((folder / "gitlab.yml").read_text())
    common = flow.pop(".imgmatrix")
    for job in flow.values():
        for node in range(1, job.get("parallel", 1) + 1):
            variables = {name: found["value"] for name, found in common["variables"].items()}
            variables |= {"CI_NODE_INDEX": str(node), "CI_JOB_ID": "1"}
            yield "\n".join(common["before_script"] + job["script"]), variables


def workflow(release, scripts, *marks):
    name = f"{release}-{scripts.__name__.removesuffix('_scripts')}"
    return pytest.param(RELEASED / f"surface-{release}", scripts, id=name, marks=marks)


@pytest.mark.docker
@pytest.mark.network
@pytest.mark.parametrize(
    ("surface", "scripts"),
    [
        workflow("5e353ca", github_scripts),
        workflow("5e353ca", gitlab_scripts, pytest.mark.slow),
        workflow("c89aef5", github_scripts, pytest.mark.slow),
        workflow("c89aef5", gitlab_scripts, pytest.mark.slow),
    ],
)
def test_a_released_workflow_still_runs(user, scripts):
    """Run the jobs in one folder, so that each finds the artifacts of those before it."""
    # The workflows ask for an output gate, which needs an output.
    user.write("alone.py", "def run():\n    return sum(range(20000))")
    for script, variables in scripts(user.folder):
        shell(user.folder, script, **variables)
    report = user.json("report", "imgmatrix-ci/report/run")
    assert (report["complete"], report["gate"]["passed"]) == (True, True)
    assert {row["status"] for row in report["results"]} == {"ok"}
    (moved,) = report["upgrade"]["moved"]
    move = {"name": "pillow", "before": "12.3.0", "after": "13.0.0"}
    assert differences([move], moved["packages"]) == []
    assert '"version": "13.0.0"' in (user.folder / "imgmatrix-ci/state/matrix.lock").read_text()
    for name in ("summary.md", "junit.xml", "history.html", "run/report.html"):
        assert (user.folder / "imgmatrix-ci/report" / name).stat().st_size
