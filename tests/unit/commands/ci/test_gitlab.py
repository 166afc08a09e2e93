"""`ci gitlab` stops where its jobs would start the user's own, or take their place."""

import pytest
import yaml

COMMAND = ("ci", "gitlab", "--install", ".")
ON_SCHEDULE = '$CI_PIPELINE_SOURCE == "schedule"'
TEMPLATES = f"""
.by-day: &by-day
  rules: [{{if: {ON_SCHEDULE}, when: never}}, {{when: on_success}}]
.by-night: {{rules: [{{if: {ON_SCHEDULE}}}]}}
variables: {{AUTO: "yes"}}
"""


@pytest.fixture(autouse=True)
def matrix(project):
    project.matrix("axes: {pillow: pillow==latest}")


def write(project, keys):
    project.write(".gitlab-ci.yml", f"{TEMPLATES}deploy: {{script: x, {keys}}}")


@pytest.mark.parametrize(
    "keys",
    [
        "",
        f"rules: [{{if: {ON_SCHEDULE}}}]",
        'rules: [{if: $CI_COMMIT_BRANCH == "main"}]',
        'rules: [{if: $CI_PIPELINE_SOURCE != "push"}]',
        "rules: [{if: $CI_PIPELINE_SOURCE =~ /web|SCHED/i}]",
        f"rules: [{{if: $CI_COMMIT_TAG || ({ON_SCHEDULE})}}]",
        f'rules: [{{if: {ON_SCHEDULE} && $AUTO == "yes"}}]',
        f'rules: [{{if: {ON_SCHEDULE} && $TASK != "tests"}}]',
        f"rules: [{{if: $CI_COMMIT_BRANCH}}, {{if: {ON_SCHEDULE}, when: never}}]",
        f"rules: [{{if: {ON_SCHEDULE}, changes: [a], when: never}}, {{when: always}}]",
        "rules: [!reference [.by-night, rules]]",
        "rules: [!reference [.elsewhere, rules]]",
        "extends: [.by-day, .by-night]",
        "only: [schedules]",
        "only: [main]",
        "only: {refs: [branches]}",
        "except: [tags]",
    ],
)
def test_a_job_that_the_schedule_may_start_stops_the_command(project, keys):
    write(project, keys)
    said = project.run(*COMMAND, status=2).stderr
    assert "your own deploy" in said
    assert sorted(path.name for path in project.folder.glob("*.*ml")) == [
        ".gitlab-ci.yml",
        "matrix.yaml",
    ]
    project.run(*COMMAND, "--trust-pipeline")


@pytest.mark.parametrize(
    "keys",
    [
        "extends: .by-day",
        "<<: *by-day",
        "rules: [!reference [.by-day, rules], {if: $A}]",
        "rules: [{if: $CI_COMMIT_TAG}]",
        "rules: [{if: $CI_COMMIT_BRANCH && $CI_PIPELINE_SOURCE == 'push'}]",
        f'rules: [{{if: {ON_SCHEDULE} && $TASK == "deploy"}}]',
        "rules: [{if: $CI_COMMIT_BRANCH, when: manual}]",
        "when: manual",
        "only: [tags, merge_requests]",
        "except: [schedules]",
        "except: {refs: [schedules], changes: [a]}",
    ],
)
def test_a_job_that_it_cannot_start_is_left_alone(project, keys):
    write(project, keys)
    assert "IMGMATRIX_SCHEDULE" not in project.json(*COMMAND)["workflow"]


@pytest.mark.parametrize(("rule", "has_mark"), [(ON_SCHEDULE, True), ("$CI_COMMIT_BRANCH", False)])
def test_the_rule_that_is_printed_is_enough(project, rule, has_mark):
    write(project, f"rules: [{{if: {rule}}}]")
    lines = project.run(*COMMAND, status=2).stderr.splitlines()
    rules = [*yaml.safe_load("\n".join(s for s in lines if s.startswith(" "))), {"if": rule}]
    project.write(".gitlab-ci.yml", yaml.dump({"deploy": {"script": "x", "rules": rules}}))
    done = project.run(*COMMAND, "-o", "-")
    (ours,) = yaml.safe_load(done.stdout)[".imgmatrix"]["rules"]
    # The user's own schedule goes on, and starts none of imgmatrix's jobs.
    assert (ON_SCHEDULE not in ours["if"], "IMGMATRIX_SCHEDULE" in done.stderr) == (has_mark,) * 2


@pytest.mark.parametrize(
    ("include", "cause"),
    [
        ("/ci/more/jobs.yml", "your own deploy"),
        ("[{local: 'ci/**.yml'}]", "your own deploy"),
        ("{project: a/b, file: c.yml}", "cannot read a/b"),
        ("https://git.test/c.yml", "cannot read https"),
    ],
)
def test_included_files_count(project, include, cause):
    project.write("ci/more/jobs.yml", "deploy: {script: x}")
    project.write(".gitlab-ci.yml", f"include: {include}")
    assert cause in project.run(*COMMAND, status=2).stderr


def test_its_own_included_file_is_no_obstacle(project):
    project.write(".gitlab-ci.yml", "include: {local: imgmatrix.gitlab-ci.yml}")
    assert project.json(*COMMAND) != project.json(*COMMAND, "--pre", "--force")


@pytest.mark.parametrize("kind", [(), ("--pull-request",)])
def test_a_workflow_that_would_never_run_the_jobs_is_refused(project, kind):
    project.write(".gitlab-ci.yml", "workflow: {rules: [{if: $CI_COMMIT_TAG}]}")
    assert "workflow: rules" in project.run(*COMMAND, *kind, status=2).stderr


def test_the_merge_request_job_does_not_decide_alone(project):
    project.write(".gitlab-ci.yml", "test: {script: x}")
    lines = project.run(*COMMAND, "--pull-request", status=2).stderr.splitlines()
    advice = "\n".join(line for line in lines if line.startswith((" ", "workflow:")))
    project.write(".gitlab-ci.yml", f"{advice}\ntest: {{script: x}}")
    project.run(*COMMAND, "--pull-request")
