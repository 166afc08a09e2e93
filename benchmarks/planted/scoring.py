"""Run edits through the gate in two real cells, and collect what it says about each."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import IMGMATRIX, ROOT, timed
from benchmarks.planted.edits import VARIABLE, Edit
from harness.analysis.document import phrases
from harness.analysis.document.types import Document, ResultRow


@dataclass(frozen=True)
class Outcome:
    """Hold what the gate said about one script, and about no other."""

    edit: Edit
    kinds: frozenset[str]
    messages: tuple[str, ...]
    # Its result after the edit, whose time explains a slowdown that passed.
    result: ResultRow

    @property
    def right(self) -> bool:
        return self.edit.kind in self.kinds if self.edit.kind else not self.messages

    @property
    def line(self) -> str:
        time = f"{phrases.ratio(self.result)} in {self.result['rounds']} rounds"
        said = "; ".join(self.messages) or f"passes (time: {time})"
        return f"{'ok' if self.right else 'WRONG':<6}{self.edit.name:<44} {said}"


def write_project(work: Path, edits: Sequence[Edit], torch: bool) -> None:
    """Write a matrix of two cells, which differ only in the variable that turns each edit on."""
    shutil.copy(ROOT / "tests/cells/matrix.lock", work)
    for edit in edits:
        # A script's working folder mirrors its own, so keep the other scripts out of that.
        (work / edit.name).mkdir()
        (work / edit.path).write_text(edit.source)
    matrix = {
        "axes": {
            "pillow": "13.0.0",
            "torch": "2.13.0" if torch else "none",
            "env": {"before": {VARIABLE: "not"}, "after": {VARIABLE: "yes"}},
        },
        "packages": [] if torch else ["numpy"],
        "suites": [],
        "scripts": [edit.path for edit in edits if not edit.is_loader],
        "loaders": [f"{edit.path}:{edit.name}" for edit in edits if edit.is_loader],
        "image_outputs": [edit.case for edit in edits if edit.is_image],
    }
    (work / "matrix.yaml").write_text(json.dumps(matrix))


def judge(document: Document, edit: Edit) -> Outcome:
    """Collect one script's findings. Stop if it was broken before its edit: that proves nothing."""
    case, gate = edit.case, document["gate"]
    rows = {row["cell"]: row for row in document["results"] if row["case"] == case}
    before = rows.pop(document["baseline"])
    (after,) = rows.values()
    if not gate or before["status"] != "ok":
        raise SystemExit(f"{case} does not work before its edit: {before['reason']}")
    found = [row for row in gate["regressions"] if row["case"] == case]
    unchecked = [row for row in gate["unchecked"] if row["case"] == case]
    messages = tuple(row["message"] for row in (*found, *unchecked))
    return Outcome(edit, frozenset(row["kind"] for row in found), messages, after)


def run_gate(edits: Sequence[Edit], torch: bool, options: Sequence[str]) -> list[Outcome]:
    """Judge these edits in one run, each by its own findings."""
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), edits, torch)
        done = timed([*IMGMATRIX, "run", "--json", *options], Path(folder), statuses=(0, 1))
    document = json.loads(done.output)
    return [judge(document, edit) for edit in edits]
