"""What a night's upgrade does to the gate and the lock when something does not run."""

import json
import shutil

import pytest
from support import ROOT

from harness.commands.run.finish import finish_run, lock_digest
from harness.progress import Progress
from harness.results import store

NOW = "py3.8-notorch-pillow.ge9.1.lt9.3-bundled"
FORMER, CASE = f"{NOW}@former", "script/thumbnail_draft_slow"


def never_built(cell):
    return {"event": "cell", "cell": cell, "status": "failed", "reason": "why", "proof": None}


def died(cell):
    return {"event": "cell", "cell": cell, "status": "failed", "reason": "its worker was killed"}


def case(cell, status):
    return {"event": "case", "cell": cell, "case": CASE, "status": status, "reason": "why"}


@pytest.mark.parametrize(
    ("events", "status", "moves"),
    [
        ([], 0, True),
        ([case(NOW, "failed")], 1, False),
        ([case(NOW, "skipped")], 1, False),
        ([case(NOW, "failed"), case(FORMER, "failed")], 1, False),
        ([never_built(NOW)], 1, False),
        ([never_built(NOW), never_built(FORMER)], 1, False),
        ([never_built(FORMER)], 1, False),
        ([case(FORMER, "failed")], 1, False),
        ([case(NOW, "skipped"), case(FORMER, "skipped")], 1, False),
        ([died(FORMER)], 1, False),
    ],
)
def test_the_lock_moves_only_when_the_move_was_judged(tmp_path, events, status, moves):
    night = shutil.copytree(ROOT / "tests/released/format-1", tmp_path / "night")
    lock = shutil.copy(night / "run/former.lock", night / "matrix.lock")
    before, plan = lock.read_text(), json.loads((night / "run/plan.json").read_text())
    plan |= {"gate": ["error"], "replaces": lock_digest(lock)}
    (night / "run/plan.json").write_text(json.dumps(plan))
    with (night / "run/events.jsonl").open("ab") as stream:
        stream.writelines(map(store.event_line, events))
    found = int(finish_run(store.read(night / "run"), night / "matrix.yaml", Progress()).failed)
    assert (found, lock.read_text() != before) == (status, moves)
