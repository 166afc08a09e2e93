"""A stored answer: what `report`, `share` and `merge` do with it."""

import json
from dataclasses import replace

import pytest
from synthetic import typical

from harness.commands.finish import write_files
from harness.commands.report import store_with_run
from harness.results import store
from harness.results.answer import ANSWER, Answer, AnswerKind, write_answer

EXPLAINED = {
    "format": 1,
    "outcome": "no-change",
    "changes": [],
    "on": "error",
    "case": "script/own",
    "command": "imgmatrix explain a b",
    "engine": "local",
    "environments": 2,
    "resumed": 0,
    "notes": [],
    "axes": [],
    "cleared": [],
    "cells": ["a", "b"],
    "tried": [],
}
UPGRADED = {
    **{key: [] for key in ("culprits", "hidden", "held", "not_run", "not_installed", "dropped")},
    "passing": None,
    "moved": ["app"],
    "refusal": None,
    "written": None,
    "write_error": {"cause": "The disk is full.", "next_step": "Free it.", "exit_status": 3},
    "python": "3.11",
    "environments": 2,
    "notes": ["It read https://me:hunter2hunter2@index.invalid/simple first."],
}


@pytest.fixture
def upgraded(project):
    run = typical(project.folder / "results/run").finish()
    store.write_plan(run.folder, replace(run.plan, gate=["error"]), {})
    write_answer(run.folder, Answer(AnswerKind.UPGRADE, UPGRADED))
    return run.folder


def store_search(project, name, **keys):
    write_answer(project.folder / "results" / name, Answer(AnswerKind.EXPLAIN, EXPLAINED | keys))


def test_the_answer_is_stored_without_its_secrets(project, upgraded):
    assert "hunter2" not in (upgraded / ANSWER).read_text()
    assert project.json("report")["notes"] == [
        "The disk is full.\nFree it.",
        "It read https://***@index.invalid/simple first.",
    ]


def test_the_page_has_the_answer_without_its_secrets(upgraded):
    store_with_run(Answer(AnswerKind.UPGRADE, UPGRADED), write_files(store.read(upgraded)))
    assert "It read https://***@index.invalid" in (upgraded / "report.html").read_text()


def test_the_whole_report_follows_the_answer(project, upgraded):
    answer, whole = project.run("report").stdout, project.run("report", "--all").stdout
    assert "The disk is full." in answer
    assert "The disk is full." in whole
    assert "Each case in each cell" not in answer
    assert "Each case in each cell" in whole


def test_another_threshold_shows_the_run_alone(project, upgraded):
    done = project.run("report", "--json", "--threshold", "20%")
    assert "culprits" not in json.loads(done.stdout)
    assert "another threshold" in done.stderr


def test_a_damaged_answer_is_named(project, upgraded):
    write_answer(upgraded, Answer(AnswerKind.UPGRADE, {"notes": []}))
    assert f"{ANSWER} is damaged" in project.run("report", status=2).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"environments": float("nan")},
        {"outcome": "unheard-of"},
        {"tried": [{"id": "a", "status": "ok", "seconds": "soon"}]},
    ],
)
def test_a_damaged_search_is_named(project, keys):
    store_search(project, "search", **keys)
    assert f"{ANSWER} is damaged" in project.run("report", "--json", status=2).stderr


def test_an_answer_that_does_not_fit_its_run_is_named(project):
    run = typical(project.folder / "results/run").finish()
    write_answer(run.folder, Answer(AnswerKind.UPGRADE, UPGRADED))
    assert f"{ANSWER} is damaged" in project.run("report", status=2).stderr


def test_nothing_is_shared_of_a_run_with_a_damaged_answer(project, upgraded):
    (upgraded / ANSWER).write_text("{")
    assert f"{ANSWER} is damaged" in project.run("share", upgraded, "-o", "copy", status=2).stderr
    assert not (project.folder / "copy").exists()


def test_a_search_disturbs_no_command_that_reads_runs(project):
    typical(project.folder / "results/run").finish()
    commands = [["history"], ["compare", "results", "results"], ["report"]]
    before = [project.json(*command) for command in commands]
    store_search(project, "2030-01-01T000000")
    (project.folder / "results/2030-01-01T000000" / ANSWER).write_text("{")
    assert [project.json(*command) for command in commands] == before


def test_the_answer_of_an_unknown_command_leaves_the_run_readable(project, upgraded):
    (upgraded / ANSWER).write_text('{"format": 1, "command": "later", "answer": {}}')
    assert project.json("report")["results"]


def test_the_answer_is_not_overwritten(project, upgraded):
    assert "would be lost" in project.run("report", "-o", upgraded / ANSWER, status=2).stderr


def test_a_shared_copy_has_the_answer_also_on_its_page(project, upgraded):
    project.run("share", upgraded, "-o", "copy")
    assert project.json("report", "copy")["notes"] == project.json("report")["notes"]
    page = (project.folder / "copy/report.html").read_text()
    assert "The disk is full." in page
    assert project.run("report", "copy", "--format", "html").stdout == page


def test_a_run_with_an_answer_is_no_part_to_merge(project, upgraded):
    assert "is a whole run" in project.run("merge", upgraded, status=2).stderr


def test_a_search_is_the_default_only_where_there_is_no_run(project):
    store_search(project, "2030-01-01T000000", case="script/older")
    store_search(project, "2030-01-02T000000")
    assert project.json("report") == EXPLAINED
    typical(project.folder / "results/run").finish()
    assert project.json("report")["run"] == "results/run"
    assert project.json("report", "results/2030-01-01T000000")["case"] == "script/older"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["report", "--format", "csv"], "has no csv format"),
        (["report", "--threshold", "20%"], "cannot be judged again"),
        # It may hold what a script printed.
        (["share", "results/search", "-o", "copy"], "There is no run"),
    ],
)
def test_what_needs_a_run_refuses_a_search(project, arguments, error):
    store_search(project, "search")
    assert error in project.run(*arguments, status=2).stderr


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_the_pages_of_a_run_open_with_the_answer(project, upgraded, name):
    text = project.run("report", "--format", name).stdout
    assert text.index("The disk is full.") < text.index("The gate passed")


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_a_search_has_pages_in_which_its_text_stays_text(project, name):
    store_search(project, "search", notes=["It printed <b>."])
    text = project.run("report", "results/search", "--format", name).stdout
    assert "The two cells do not differ." in text
    assert "It printed &lt;b&gt;." in text
