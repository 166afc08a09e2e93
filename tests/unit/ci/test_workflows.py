"""The files and the jobs that `ci` generates."""

import re

import pytest
import yaml

from harness.ci import runners
from harness.matrix.load import load


def test_a_users_own_files_and_secrets_are_left_alone(project):
    project.matrix("axes: {pillow: pillow==latest}")
    own = [project.write(name, "# mine") for name in (".gitlab-ci.yml", "noxfile.py")]
    written = project.json("ci", "gitlab")["written"]
    assert written == ["imgmatrix_noxfile.py", "imgmatrix.gitlab-ci.yml"]
    assert {path.read_text() for path in own} == {"# mine"}
    own[0].write_text("stages: [lint, deploy]\njob: {script: !reference [a, b]}")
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


def test_the_users_jobs_that_a_schedule_would_start_are_named(project):
    project.matrix("axes: {pillow: pillow==latest}")
    pipeline = """
        .by-day: {rules: [{if: $CI_PIPELINE_SOURCE == "schedule", when: never}]}
        variables: {A: b}
        lint: {extends: .by-day, script: x}
        docs: {script: x, except: [schedules]}
        test: {script: x}
        deploy: {script: x, rules: [{if: $CI_COMMIT_BRANCH == "main"}]}
    """
    project.write(".gitlab-ci.yml", pipeline)
    said = " ".join(project.run("ci", "gitlab").stderr.split())
    assert re.search(r"may also run your own test(,| and) deploy\.", said)
    assert "this job alone" in project.run("ci", "gitlab", "--pull-request").stderr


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
