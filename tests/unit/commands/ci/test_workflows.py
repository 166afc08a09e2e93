"""The files and the jobs that `ci` generates."""

import json
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from harness.commands.ci import runners
from harness.matrix.load import load

CHECKOUT = {"vcs": "git", "commit_id": "abc"}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    """Say where imgmatrix came from, as pip records it."""
    found = SimpleNamespace(origin={"url": "https://git.test/x", "vcs_info": CHECKOUT})
    found.read_text = lambda name: found.origin and json.dumps(found.origin)
    usual = metadata.distribution
    monkeypatch.setattr(metadata, "distribution", lambda n: found if n == "imgmatrix" else usual(n))
    return found


def test_a_users_own_files_and_secrets_are_left_alone(project):
    project.matrix("axes: {pillow: pillow==latest}")
    own = [project.write(name, "# mine") for name in (".gitlab-ci.yml", "noxfile.py")]
    written = project.json("ci", "gitlab")["written"]
    assert written == ["imgmatrix_noxfile.py", "imgmatrix.gitlab-ci.yml"]
    assert {path.read_text() for path in own} == {"# mine"}
    own[0].write_text("stages: [lint, deploy]\njob: {script: !reference [a, b], only: [tags]}")
    flow = yaml.safe_load(project.run("ci", "gitlab", "-o", "-").stdout)
    assert flow["imgmatrix-measure"]["stage"] == "lint"
    refusal = project.run("ci", "github", "--install", "git+https://me:key@git.test/x", status=2)
    assert "me:key" not in refusal.stderr


@pytest.mark.parametrize("service", ["github", "gitlab"])
@pytest.mark.parametrize(("torches", "envs"), [(12, 1), (5, 200), (2, 4000)])
def test_jobs_keep_within_the_services_limits(project, service, torches, envs):
    axes = {
        "torch": [f"2.{n}.0" for n in range(torches)],
        "env": {f"e{n}": {} for n in range(envs)},
    }
    matrix = load(project.write("matrix.yaml", f"axes: {axes}"))
    count = runners.count_shards(matrix.cells, matrix.baseline, service, None)
    assert 3 <= count <= {"github": 256, "gitlab": 200}[service]
    assert runners.largest_gb(matrix.cells, matrix.baseline, count) < 14


def test_a_workflow_below_the_top_of_a_repository_is_pointed_out(project, monkeypatch):
    project.write(".git/HEAD", "")
    project.write("bench/matrix.yaml", "axes: {pillow: pillow==latest}")
    arguments = ("ci", "github", "--pull-request")
    assert "top of the repository" not in project.run(*arguments, "-f", "bench/matrix.yaml").stderr
    monkeypatch.setattr(project, "folder", project.folder / "bench")
    assert "top of the repository" in project.run(*arguments).stderr


def test_two_floating_torches_fit_one_runner(project):
    project.write("matrix.yaml", "axes: {torch: 'last:2'}")
    assert project.json("ci", "github")["shards"] == 1


def test_pypis_torch_fits_a_runner(project):
    project.write("matrix.yaml", "axes: {torch: [2.6.0+pypi, latest+pypi]}")
    done = project.run("--json", "ci", "github")
    assert '"shards": 1' in done.stdout
    assert "GB of disk" not in done.stderr


def test_gitlabs_jobs_wait_only_for_each_other_and_use_the_local_engine(project):
    project.matrix("axes: {pillow: pillow==latest}")
    _, plan, measure, merge = yaml.safe_load(project.run("ci", "gitlab", "-o", "-").stdout).values()
    needs = [job["needs"] for job in (plan, measure, merge)]
    assert needs == [[], ["imgmatrix-plan"], ["imgmatrix-plan", "imgmatrix-measure"]]
    assert "--bisect --engine local" in measure["script"][0]
    many = yaml.safe_load(project.run("ci", "gitlab", "--shards", "50", "-o", "-").stdout)
    assert (many["imgmatrix-merge"].get("needs"), many["imgmatrix-merge"]["when"]) == (
        None,
        "always",
    )


@pytest.mark.parametrize(
    "origin",
    [
        None,
        {"url": "file:///home/me/imgmatrix", "dir_info": {}},
        {"url": "https://files.test/imgmatrix.whl", "archive_info": {}},
        {"url": "file:///home/me/imgmatrix", "vcs_info": CHECKOUT},
        {"url": "http://localhost/imgmatrix", "vcs_info": CHECKOUT},
    ],
)
def test_jobs_never_install_an_imgmatrix_of_unknown_origin(project, installed, origin):
    project.matrix("axes: {pillow: pillow==latest}")
    assert project.json("ci", "github", "-o", "-")["workflow"].count("git+https://git.test/x@abc")
    installed.origin = origin
    assert "--install" in project.run("ci", "github", status=2).stderr
    assert not (project.folder / ".github").exists()
    project.run("ci", "github", "--install", "./imgmatrix.whl")


@pytest.mark.parametrize("kind", [(), ("--pull-request",)])
def test_every_checkout_has_lfs_files_and_submodules(project, kind):
    project.matrix("axes: {pillow: pillow==latest}")
    jobs = yaml.safe_load(project.run("ci", "github", "-o", "-", *kind).stdout)["jobs"].values()
    checkouts = [job["steps"][0]["with"] for job in jobs]
    assert {(given["lfs"], given["submodules"]) for given in checkouts} == {(True, "recursive")}
    first, *_ = yaml.safe_load(project.run("ci", "gitlab", "-o", "-", *kind).stdout).values()
    assert first["variables"]["GIT_SUBMODULE_STRATEGY"] == {"value": "recursive"}


@pytest.mark.parametrize("service", ["github", "gitlab"])
@pytest.mark.parametrize("first", [(), ("--pull-request",)])
def test_neither_workflow_replaces_the_other(project, service, first):
    project.matrix("axes: {pillow: pillow==latest}")
    second = () if first else ("--pull-request",)
    files = [project.json("ci", service, *own, "--force")["written"][-1] for own in (first, second)]
    texts = [(project.folder / file).read_text() for file in files]
    assert ["--against" in text for text in texts] == [bool(first), bool(second)]
    refusal = project.run("ci", service, "--pull-request", "--shards", "2", status=2)
    assert "nightly" in refusal.stderr
