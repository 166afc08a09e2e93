"""Run every edit through the gate in real cells, and score it. Arguments are globs of names."""

import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.common import IMGMATRIX, ROOT, Scorecard, timed
from benchmarks.planted import (
    changes_from_code,
    changes_from_docs,
    harmless_from_code,
    harmless_from_docs,
)
from benchmarks.planted.edits import VARIABLE, Edit
from harness.analysis.document.types import Document

SOURCES = {
    "the docs": changes_from_docs.EDITS + harmless_from_docs.EDITS,
    "the code": changes_from_code.EDITS + harmless_from_code.EDITS,
}
RUN = (*IMGMATRIX, "run", "--json")


@dataclass(frozen=True)
class Outcome:
    """Hold what the gate said about one script, and about no other."""

    edit: Edit
    kinds: frozenset[str]
    messages: tuple[str, ...]
    # The verdict on its time, which explains a slowdown that passed.
    verdict: str | None

    @property
    def right(self) -> bool:
        return self.edit.kind in self.kinds if self.edit.kind else not self.messages


def write_project(work: Path, edits: Sequence[Edit], torch: bool) -> None:
    """Write a matrix of two cells, which differ only in the variable that turns each edit on."""
    shutil.copy(ROOT / "tests/cells/matrix.lock", work)
    for edit in edits:
        # A script's working folder mirrors its own, so keep the other scripts out of that.
        (work / edit.name).mkdir()
        (work / edit.name / f"{edit.name}.py").write_text(edit.source)
    matrix = {
        "axes": {
            "pillow": "13.0.0",
            "torch": "2.13.0" if torch else "none",
            "env": {"before": {VARIABLE: "not"}, "after": {VARIABLE: "yes"}},
        },
        "packages": [] if torch else ["numpy"],
        "suites": [],
        "scripts": [f"{edit.name}/{edit.name}.py" for edit in edits],
        "image_outputs": [f"script/{edit.name}" for edit in edits if edit.is_image],
    }
    (work / "matrix.yaml").write_text(json.dumps(matrix))


def judge(document: Document, edit: Edit) -> Outcome:
    """Collect one script's findings. Stop if it was broken before its edit: that proves nothing."""
    case, gate = f"script/{edit.name}", document["gate"]
    rows = {row["cell"]: row for row in document["results"] if row["case"] == case}
    before = rows.pop(document["baseline"])
    (after,) = rows.values()
    if not gate or before["status"] != "ok":
        raise SystemExit(f"{case} does not work before its edit: {before['reason']}")
    found = [row for row in gate["regressions"] if row["case"] == case]
    unchecked = [row for row in gate["unchecked"] if row["case"] == case]
    messages = tuple(row["message"] for row in (*found, *unchecked))
    return Outcome(edit, frozenset(row["kind"] for row in found), messages, after["verdict"])


def needs(edit: Edit) -> tuple[bool, bool]:
    """Return whether an edit needs torch, and whether it needs a verdict on its time."""
    return "import torch" in edit.body, edit.kind in (None, "slower")


def run(edits: Sequence[Edit], torch: bool, verdicts: bool) -> list[Outcome]:
    # One round is enough for the other kinds. A gate that checks less is only easier to pass.
    options = ["--fail-on=output,memory,error", "--quick"]
    if verdicts:
        # The default budget is 45 seconds even for one script, and torch is here for its outputs.
        options = ["--fail-on=slower,output,memory,error", *["--budget=1s"] * torch]
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), edits, torch)
        document = json.loads(timed([*RUN, *options], Path(folder), statuses=(0, 1)).output)
    return [judge(document, edit) for edit in edits]


def score(card: Scorecard, source: str, outcomes: Sequence[Outcome]) -> None:
    planted = [each for each in outcomes if each.edit.kind]
    harmless = [each for each in outcomes if not each.edit.kind]
    print(f"\nWritten from {source}")
    if planted:
        passed = sum(not each.messages for each in planted)
        card.check(f"of {len(planted)} planted changes, pass the gate", passed, "", most=0)
        named = 100 * sum(each.right for each in planted) / len(planted)
        card.check("  named as the right kind", named, "%", least=90)
    if harmless:
        failed = sum(not each.right for each in harmless)
        card.check(f"of {len(harmless)} harmless edits, fail the gate", failed, "", most=0)


def main(globs: Sequence[str]) -> None:
    everything = [edit for edits in SOURCES.values() for edit in edits]
    for glob in globs:
        if not any(fnmatch(edit.name, glob) for edit in everything):
            raise SystemExit(f"No script matches {glob!r}. See the names in benchmarks/planted/.")
    chosen = [edit for edit in everything if any(fnmatch(edit.name, glob) for glob in globs)]
    outcomes: list[Outcome] = []
    for group in sorted(set(map(needs, chosen))):
        for each in run([edit for edit in chosen if needs(edit) == group], *group):
            outcomes.append(each)
            said = "; ".join(each.messages) or f"passes (time: {each.verdict})"
            print(f"{'ok' if each.right else 'WRONG':<6}{each.edit.name:<30}{said}", flush=True)
    card = Scorecard()
    for source, own in SOURCES.items():
        score(card, source, [each for each in outcomes if each.edit in own])
    card.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
