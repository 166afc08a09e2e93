"""Resuming a run: what is kept, what is measured again, and what is refused."""

import json
import platform
import shutil

import pytest
from support import ROOT

from harness.commands.run.options import RunOptions
from harness.commands.run.start import choose_run
from harness.data.sample import DataSample
from harness.engines import host
from harness.errors import InputError
from harness.experiment.builder import CellBuilder
from harness.experiment.plan import open_recorder
from harness.experiment.run import run_experiment
from harness.matrix.load import load
from harness.progress import Progress
from harness.results import store

# The default lock has all the files of these cells.
AXES = "torch: 2.13.0, pillow: pillow==12.1.1, jpeg: libjpeg-turbo==3.2.0"
TWO_CELLS = f"""
    axes: {{{AXES}, env: {{a: {{N: 1}}, b: {{N: 4}}}}}}
    suites: []
    scripts: [first.py, second.py]
"""
A, B = (f"py3.11-torch2.13.0-pillow12.1.1-turbo3.2.0-{name}" for name in "ab")
FIRST, SECOND = "script/first", "script/second"
PAIRS = {(cell, case) for cell in (A, B) for case in (FIRST, SECOND)}


class NoLongWork(Progress):
    """Fail if versions are resolved. The guard of the unit tests cannot see rattler's sockets."""

    def task(self, title, total=None):
        pytest.fail(f"unexpected work: {title}")


@pytest.fixture(autouse=True)
def files(project, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(project.folder / "cache"))
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(platform, "processor", lambda: "")  # It would start `uname`.
    project.matrix(TWO_CELLS)
    project.write("first.py", "import helper")
    project.write("helper.py", "SIZE = 1")
    project.write("second.py", "print(2)")


def planned(project, **options):
    """Plan or resume a run, and measure nothing. Return what was chosen, and the run."""
    given = RunOptions(**{"engine": "local", "folder": project.folder / "out", **options})
    with (
        choose_run(load(project.folder / "matrix.yaml"), given, NoLongWork()) as chosen,
        open_recorder(chosen.cells, chosen.cases, chosen.options) as recorder,
    ):
        return chosen, recorder.run


def opened(project, **options):
    return planned(project, **options)[0]


def append(project, *events):
    with (project.folder / "out" / store.EVENTS).open("ab") as stream:
        stream.writelines(map(store.event_line, events))


def measured(project, *more, **options):
    """Store a run in which every case has worked once in every cell, and then `more` events."""
    opened(project, **options)
    block = {"round": 0, "group": 0, "turn": 0, "wall": 1.0, "cpu": 1.0, "calls": 1, "faults": 0}
    append(project, *({"event": "cell", "cell": cell, "status": "ok"} for cell in (A, B)))
    for cell, case in sorted(PAIRS):
        pair = {"cell": cell, "case": case}
        append(project, {"event": "case", **pair, "status": "ok", "stages": []})
        append(project, {"event": "block", **pair, **block, "serial": True, "stages": {}})
    append(project, {"event": "round", "round": 0, "seconds": 1.0, "busy": 0.0}, *more)


def resumed(project, **options):
    return planned(project, resume=True, **options)[1]


def stored_events(project):
    return (project.folder / "out" / store.EVENTS).read_bytes()


def refusal(project, **options):
    """Return the cause of the refusal, which must leave the run as it was."""
    before = stored_events(project)
    with pytest.raises(InputError) as raised:
        resumed(project, **options)
    assert "without --resume" in raised.value.next_step
    assert stored_events(project) == before
    return raised.value.cause


def test_an_interrupted_run_keeps_its_plan_and_all_that_it_measured(project):
    measured(project)
    plan, run = store.read_plan(project.folder / "out"), resumed(project)
    assert run.plan == plan
    assert set(run.cases) == set(run.blocks) == PAIRS
    assert (len(run.rounds), run.finished) == (1, False)


def test_a_half_written_line_is_dropped(project):
    measured(project)
    whole = stored_events(project)
    (project.folder / "out" / store.EVENTS).write_bytes(whole + b'{"event":"blo')
    resumed(project)
    added = stored_events(project).removeprefix(whole).splitlines()
    assert [json.loads(line)["event"] for line in added][-1] == "resume"


def test_a_complete_run_is_left_as_it_is(project):
    measured(project, {"event": "end"})
    before = stored_events(project)
    chosen = opened(project, resume=True)
    assert run_experiment(chosen.cells, chosen.cases, chosen.options).finished
    assert stored_events(project) == before


def test_the_run_keeps_its_own_lock(project):
    recipes = opened(project).cells.files
    (project.folder / "matrix.lock").unlink()
    assert opened(project, resume=True).cells.files == recipes


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("b: {", "c: {}, b: {", "cells"),
        ("second.py", "second.py, helper.py", "cases"),
        ("suites: []", "suites: []\n    tolerance: 0", "tolerance"),
        ("suites: []", "suites: []\n    model: helper.py:build", "model"),
        ("suites: []", "suites: []\n    threshold: 1%", "threshold"),
        ("suites: []", "suites: []\n    baseline: {env: b}", "baseline"),
        ("suites: []", "suites: []\n    accept: {case: script}", "accept"),
    ],
)
def test_an_edited_matrix_is_refused(project, old, new, part):
    measured(project, {"event": "end"})
    project.matrix(TWO_CELLS.replace(old, new))
    assert refusal(project).endswith(f"has changed in its {part}.")


def test_a_comment_in_the_matrix_is_no_edit(project):
    measured(project, {"event": "end"}, threshold=0.2, cases=[FIRST, SECOND])
    project.matrix(TWO_CELLS + "    # A comment.\n")
    assert resumed(project).finished


def test_the_verdict_of_a_complete_run_is_not_given_for_another_lock(project):
    measured(project, {"event": "end"})
    lock = json.loads((project.folder / "matrix.lock").read_text())
    next(iter(lock["parts"].values()))[0]["sha256"] = "0" * 64
    project.write("matrix.lock", json.dumps(lock))
    assert refusal(project).endswith("has changed in its locked packages.")


def test_a_complete_upgrade_is_not_taken_for_a_third_lock(project):
    measured(project, {"event": "end"}, to=ROOT / "tests/cells/matrix.lock")
    assert resumed(project).finished
    lock = json.loads((project.folder / "matrix.lock").read_text())
    next(iter(lock["parts"].values()))[0]["sha256"] = "0" * 64
    project.write("matrix.lock", json.dumps(lock))
    assert refusal(project).endswith("has changed in its locked packages.")


def test_a_start_that_failed_blocks_neither_a_new_run_nor_an_edited_matrix(project, monkeypatch):
    def full_disk(folder, plan, locks):
        (folder / store.LOCK).write_text("{}")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store, "write_plan", full_disk)
        with pytest.raises(OSError, match="No space"):
            resumed(project)
    resumed(project)
    resumed(project)
    opened(project)
    project.matrix(TWO_CELLS.replace(", second.py", ""))
    assert [case.id for case in resumed(project).plan.cases] == [FIRST]


def test_on_fewer_cores_it_goes_on_with_its_own_cases_and_says_so(project, monkeypatch):
    project.matrix(f"axes: {{{AXES}}}\nsuites: [transforms]")
    monkeypatch.setattr(host, "cpus", lambda: [0, 1, 2, 3])
    cases, said = opened(project).cases, []
    assert any(case.id.endswith("/t4") for case in cases)
    monkeypatch.setattr(host, "cpus", lambda: [0])
    monkeypatch.setattr(NoLongWork, "say", lambda self, text: said.append(text))
    assert opened(project, resume=True).cases == cases
    assert "It began on 4 cores, and goes on with the same cases on 1." in said


def test_a_case_that_failed_once_stays_failed_as_flaky(project):
    pair = {"event": "case", "cell": B, "case": FIRST}
    failed = pair | {"status": "failed", "reason": "OSError: broken", "details": "Traceback"}
    measured(project, failed, {"event": "end"})
    for _ in range(2):
        folder = resumed(project).folder
        assert store.read(folder).case_status(B, FIRST) == ("failed", "OSError: broken")
        append(project, pair | {"status": "ok", "stages": []}, {"event": "end"})
        event = store.read(folder).cases[B, FIRST]
        assert (event["status"], event["details"]) == ("failed", "Traceback")
        assert event["reason"] == "flaky: it failed once, and not when resumed: OSError: broken"

    project.write("first.py", "fixed = True")
    resumed(project)
    append(project, pair | {"status": "ok", "stages": []}, {"event": "end"})
    assert not store.read(folder).has_failures


def test_a_cell_whose_image_was_rebuilt_starts_again(project):
    opened(project)
    image = {"event": "image", "cell": B, "id": "one"}
    append(project, image)
    before = stored_events(project)
    (project.folder / "out" / store.EVENTS).write_bytes(b"")
    measured(project, {"event": "end"})
    (project.folder / "out" / store.EVENTS).write_bytes(before + stored_events(project))
    append(project, image)
    assert store.read(project.folder / "out").finished
    append(project, image | {"id": "two"})
    run = store.read(project.folder / "out")
    assert (set(run.cells), run.finished) == ({A}, False)
    assert set(run.cases) == set(run.blocks) == {(A, FIRST), (A, SECOND)}


def test_an_older_run_keeps_its_times_takes_its_outputs_again_and_becomes_format_2(project):
    measured(project)
    plan = json.loads((project.folder / "out" / store.PLAN).read_text())
    del plan["matrix"]
    for case in plan["cases"]:
        case["fingerprint"] = case["fingerprint"].partition("+")[0]
    project.write(f"out/{store.PLAN}", json.dumps(plan | {"format": 1}))
    run = resumed(project)
    assert (set(run.blocks), run.cases) == (PAIRS, {})
    assert store.read_plan(run.folder).format == 2


def test_a_script_starts_again_if_its_only_module_was_deleted(project):
    measured(project, {"event": "end"})
    (project.folder / "helper.py").unlink()
    assert set(resumed(project).blocks) == {(A, SECOND), (B, SECOND)}


def test_full_and_another_lock_to_upgrade_to_are_refused(project):
    project.matrix(f"axes: {{{AXES}}}\nsuites: [transforms]")
    opened(project, to=ROOT / "tests/cells/matrix.lock")
    assert refusal(project, full=True).endswith("with this --full.")
    other = project.write("other.lock", '{"format": 1, "impossible": {}, "parts": {}}')
    assert refusal(project, to=other).endswith("with this --to.")
    assert resumed(project, to=ROOT / "tests/cells/matrix.lock").plan.upgrade


def test_an_upgrade_keeps_the_former_self_of_each_cell_that_moved(project):
    shutil.copytree(ROOT / "tests/released/format-1", project.folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "tests/regressions/thumbnail_draft_slow.py", project.folder)
    (project.folder / "run").rename(project.folder / "out")
    plan = json.loads((project.folder / "out" / store.PLAN).read_text())
    project.write(f"out/{store.PLAN}", json.dumps(plan | {"engine": "local"}))
    chosen = opened(project, resume=True)
    assert plan["formers"]
    assert {cell.id for cell in chosen.cells.files} == {
        c["id"] for c in plan["cells"] + plan["formers"]
    }


def test_the_budget_and_the_timeout_are_kept_unless_they_are_given_again(project):
    first = opened(project, quick=True, budget=30, timeout=5).options.measure
    assert opened(project, resume=True).options.measure == first
    other = opened(project, folder=project.folder / "other", quick=True, budget=90, timeout=7)
    assert (
        opened(project, resume=True, budget=90, timeout=7).options.measure
        == other.options.measure
        != first
    )
    assert opened(project, resume=True, timeout=60).options.measure.timeout == 60


def test_a_failed_case_is_tried_again_and_a_skipped_one_is_not(project):
    event = {"event": "case", "case": FIRST, "reason": "why"}
    failed = event | {"cell": A, "status": "failed", "kind": "raised"}
    measured(project, failed, event | {"cell": B, "status": "skipped"}, {"event": "end"})
    run = resumed(project)
    assert set(run.cases) == PAIRS - {(A, FIRST)}
    assert set(run.blocks) == PAIRS
    assert not run.finished


def test_a_failed_cell_is_tried_again(project):
    measured(project, {"event": "cell", "cell": B, "status": "failed"}, {"event": "end"})
    run = resumed(project)
    assert (set(run.cells), run.finished) == ({A}, False)


@pytest.mark.parametrize("name", ["first.py", "helper.py"])
def test_a_script_starts_again_if_it_or_a_module_that_it_imports_was_edited(project, name):
    measured(project, {"event": "end"})
    project.write(name, "SIZE = 2")
    run = resumed(project)
    assert set(run.cases) == set(run.blocks) == {(A, SECOND), (B, SECOND)}
    assert not run.finished
    assert set(store.read(run.folder).blocks) == set(run.blocks)


@pytest.mark.parametrize("end", [[], [{"event": "end"}]])
def test_a_script_starts_again_if_its_data_file_changed(project, end):
    project.write("first.py", "open('labels.txt')")
    project.write("labels.txt", "1")
    measured(project, *end)
    project.write("slurm-1.out", "A log is no input.")
    assert set(resumed(project).blocks) == PAIRS
    project.write("labels.txt", "2")
    run = resumed(project)
    assert set(run.cases) == set(run.blocks) == {(A, SECOND), (B, SECOND)}
    assert not run.finished
    append(project, {"event": "case", "cell": A, "case": FIRST, "status": "ok", "stages": []})
    assert resumed(project).works(A, FIRST)


def test_a_changed_data_file_does_not_clear_a_failure(project):
    pair = {"event": "case", "cell": B, "case": FIRST}
    measured(project, pair | {"status": "failed", "reason": "OSError"}, {"event": "end"})
    project.write("photo.jpg", "\0")
    folder = resumed(project).folder
    append(project, pair | {"status": "ok", "stages": []}, {"event": "end"})
    assert store.read(folder).has_failures


def test_options_may_be_repeated(project):
    options = {"cells": ["*-b"], "cases": ["script/*"], "threshold": 0.1, "fail_on": ["output"]}
    measured(project, shard=(1, 1), **options)
    assert set(resumed(project, shard=(1, 1), **options).blocks) == PAIRS


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"engine": "docker"}, "--engine"),
        ({"threshold": 0.2}, "--threshold"),
        ({"data": ("images",)}, "--data"),
        ({"upgrade": True}, "--upgrade and --fail-on"),
        ({"fail_on": ["output"]}, "--fail-on"),
        ({"pre": True}, "--pre"),
        ({"shard": (1, 2)}, "--shard"),
        ({"cells": ["*-b"]}, "--cell"),
        ({"cases": [SECOND]}, "--case"),
    ],
)
def test_a_changed_option_is_refused(project, options, flags):
    opened(project, cells=["*-a"], cases=[FIRST])
    assert refusal(project, **options).endswith(f"was not begun with this {flags}.")


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("b: {", "c: {", f"the cell {B}"),
        ("N: 4", "N: 5", f"the cell {B}"),
        (", second.py", "", f"the case {SECOND}"),
        ("suites: []", "suites: []\n    packages: six", "the same packages and suites"),
    ],
)
def test_a_matrix_that_lost_a_part_of_the_run_is_refused(project, old, new, lost):
    measured(project)
    project.matrix(TWO_CELLS.replace(old, new))
    assert refusal(project).endswith(f"no longer has {lost}.")


def test_the_data_is_kept_and_changed_data_is_refused(project, monkeypatch):
    def sample(builder, data):
        """Stand in for the real sampling, which decodes the images in a process."""
        record = {"paths": list(data.paths), "base": str(data.base), "seed": data.seed}
        content = (data.base / data.paths[0]).read_text()
        lists = {"samples": [], "left_out": []}
        return DataSample(
            project.folder, {**record, **lists, "asked": data.samples, "digest": content}
        )

    monkeypatch.setattr(CellBuilder, "sample", sample)
    project.matrix(f"axes: {{{AXES}}}\nsuites: [transforms]")
    project.write("train.tar", "one")
    cases = opened(project, data=("train.tar",)).cases
    assert opened(project, resume=True).cases == cases
    project.write("train.tar", "two")
    assert refusal(project).endswith("its data has changed.")


def test_with_no_folder_the_latest_run_of_the_shard_is_resumed(project):
    first, second = (planned(project, folder=None, shard=(n, 2))[1] for n in (1, 2))
    assert resumed(project, folder=None).folder == second.folder
    assert resumed(project, folder=None, shard=(1, 2)).folder == first.folder


def test_with_nothing_to_resume_a_new_run_is_planned(project):
    run = resumed(project)
    assert [cell.id for cell in store.read_plan(run.folder).cells] == [A, B]
    assert stored_events(project) == b""
