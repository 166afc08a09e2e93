"""The files and the jobs that `ci` generates."""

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


def test_two_floating_torches_fit_one_runner(project):
    project.write("matrix.yaml", "axes: {torch: 'last:2'}")
    assert project.json("ci", "github")["shards"] == 1
