"""Old files get today's shape, and a damaged one gives its cause and the next step."""

import json
import shutil

import pytest
from support import ROOT

from harness import stored_formats
from harness.commands.run.finish import finish_upgrade
from harness.errors import DamagedFileError
from harness.packages.cache import digest
from harness.packages.lock.file import read_lock
from harness.results import store
from harness.results.summary import read_summary

RELEASED = ROOT / "tests/released"


@pytest.fixture
def old_run(tmp_path):
    return shutil.copytree(RELEASED / "format-1/run", tmp_path / "run")


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def test_a_lock_of_format_1_differs_only_in_its_number(old_run, tmp_path):
    old = old_run / "matrix.lock"
    text = read_lock(old).text()
    assert text == old.read_text().replace('"format": 1', '"format": 2')
    (tmp_path / "new.lock").write_text(text)
    assert read_lock(tmp_path / "new.lock") == read_lock(old)


def test_an_upgrade_that_hashed_a_lock_of_format_1_still_replaces_it(old_run, tmp_path):
    lock = shutil.copy(old_run / "former.lock", tmp_path / "matrix.lock")
    edit(old_run / "plan.json", lambda plan: plan.update(replaces=digest(lock.read_text())))
    finish_upgrade(store.read(old_run), True, lock)
    assert read_lock(lock) == read_lock(old_run / "matrix.lock")
    assert read_lock(lock) != read_lock(old_run / "former.lock")


def test_a_summary_of_format_1_is_made_again_or_else_migrated(old_run):
    assert read_summary(old_run) is None
    (old_run / "plan.json").unlink()
    summary = read_summary(old_run)
    assert {(row.growth_bytes, row.output) for row in summary.results} == {(None, None)}
    assert (summary.tolerance, summary.outputs, summary.measured_on) == (0, {}, {})


def test_slow_calls_are_taken_out_of_an_old_block():
    block = {"event": "block", "wall": 5.0, "cpu": 4.0, "slow": [3.0, 2.5]}
    stored_formats.migrate_event(block)
    assert block == {"event": "block", "wall": 2.0, "cpu": 2.0, "slow_seconds": 2.5}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda plan: plan["cells"][0].pop("id"), "cells.0.id: Field required"),
        (lambda plan: plan.update(threshold="much"), "threshold: Input should be a valid number"),
        (lambda plan: plan.pop("format"), "the key 'format' is missing"),
    ],
)
def test_a_damaged_plan_names_the_key(old_run, change, cause):
    edit(old_run / "plan.json", change)
    with pytest.raises(DamagedFileError) as raised:
        store.read(old_run)
    assert f"plan.json is damaged: {cause}" in raised.value.cause
    assert "Restore" in raised.value.next_step


def test_a_damaged_summary_names_the_row(old_run):
    (old_run / "plan.json").unlink()
    edit(old_run / "summary.json", lambda summary: summary["results"][0].insert(4, "long"))
    with pytest.raises(DamagedFileError, match=r"summary\.json is damaged: results\.0\.4: "):
        read_summary(old_run)


def test_too_old_differs_from_too_new(tmp_path):
    (tmp_path / "search.json").write_text('{"format": 1}')
    with pytest.raises(DamagedFileError, match="too old"):
        stored_formats.SEARCH.read(tmp_path / "search.json", dict)
