import json

import pytest

from harness import stored_formats
from harness.errors import InputError
from harness.results import store
from harness.results.plan import Plan, PlannedCase, PlannedCell
from harness.results.recorder import Recorder


def record(folder, created="2026-01-01T00:00:00+00:00"):
    cells = [PlannedCell("a", {}), PlannedCell("b", {})]
    plan = Plan(created, "0", "local", "a", cells, [PlannedCase("x")], 0.05, 2, 0, {})
    recorder = Recorder.begin(folder, plan, {})
    for cell in "ab":
        recorder.record({"event": "cell", "cell": cell, "status": "ok"})
    case = {"event": "case", "case": "x"}
    recorder.record({**case, "cell": "a", "status": "failed", "reason": "no", "kind": "raised"})
    recorder.record({**case, "cell": "b", "status": "ok", "stages": []})
    return recorder


def test_every_event_is_on_disk_as_it_arrives(tmp_path):
    written = record(tmp_path).run
    read = store.read(tmp_path)
    assert (read.plan, read.cells, read.cases) == (written.plan, written.cells, written.cases)
    assert not read.finished


def test_a_case_that_fails_in_the_baseline_is_compared_with_another_cell(tmp_path):
    assert record(tmp_path).run.against("x") == "b"


def test_a_line_cut_by_the_hosts_death_loses_only_itself(tmp_path):
    record(tmp_path)
    events = tmp_path / store.EVENTS
    events.write_bytes(events.read_bytes()[:-9])
    run = store.read(tmp_path)
    assert run.case_status("a", "x") == ("failed", "no")
    assert run.case_status("b", "x") == ("skipped", "the run ended before this case")


def test_damage_elsewhere_names_its_line(tmp_path):
    record(tmp_path)
    events = tmp_path / store.EVENTS
    events.write_text(events.read_text().replace('"failed"', "failed"))
    with pytest.raises(InputError, match=r"events\.jsonl:3: "):
        store.read(tmp_path)


def test_an_unknown_status_is_damage(tmp_path):
    record(tmp_path).record({"event": "cell", "cell": "a", "status": "fine"})
    with pytest.raises(InputError, match=r"events\.jsonl:5: .*'fine'"):
        store.read(tmp_path)


@pytest.mark.parametrize(
    ("stored", "kind", "module"),
    [
        ({"reason": "hung: no answer in 60 s (--timeout allows longer)"}, "hung", None),
        ({"reason": "crashed: killed by SIGSEGV"}, "crashed", None),
        ({"reason": "exited with status 3"}, "exited", None),
        ({"reason": "ran out of memory"}, "out-of-memory", None),
        ({"reason": "ModuleNotFoundError: No module named 'torch'"}, "missing-module", "torch"),
        ({"reason": "ValueError: the picture hung: crooked"}, "raised", None),
        ({"reason": "other words", "kind": "hung"}, "hung", None),
    ],
)
def test_a_failure_that_was_stored_without_a_kind_gets_one(tmp_path, stored, kind, module):
    failed = {"event": "case", "cell": "b", "case": "x", "status": "failed"}
    record(tmp_path).record(failed | stored)
    event = store.read(tmp_path).cases["b", "x"]
    assert (event["kind"], event.get("module")) == (kind, module)


def test_a_run_from_a_newer_version_says_so(tmp_path):
    (tmp_path / store.PLAN).write_text(json.dumps({"format": stored_formats.RUN.number + 1}))
    with pytest.raises(InputError, match="newer imgmatrix"):
        store.read(tmp_path)


def test_the_latest_run_is_the_last_made_whatever_its_name(tmp_path):
    record(tmp_path / "a", "2026-03-01T00:00:00+00:00")
    record(tmp_path / "z", "2026-02-01T00:00:00+00:00")
    assert store.read(tmp_path).folder.name == "a"


def test_a_run_is_never_written_over(tmp_path):
    record(tmp_path)
    with pytest.raises(InputError, match="already holds a run"):
        store.check_free(tmp_path)
    assert store.new_folder(tmp_path, "now") != store.new_folder(tmp_path, "now")
