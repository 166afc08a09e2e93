"""Run every edit through the gate in real cells, and score it. Arguments are globs of names."""

import sys
from collections.abc import Sequence
from fnmatch import fnmatch

from benchmarks.common import Scorecard
from benchmarks.planted import (
    changes_from_code,
    changes_from_docs,
    changes_of_numbers,
    harmless_from_code,
    harmless_from_docs,
    harmless_numbers,
)
from benchmarks.planted.edits import Edit
from benchmarks.planted.scoring import Outcome, run_gate

SOURCES = {
    "the docs": changes_from_docs.EDITS + harmless_from_docs.EDITS,
    "the code": changes_from_code.EDITS + harmless_from_code.EDITS,
    "the docs, on numbers": changes_of_numbers.EDITS + harmless_numbers.EDITS,
}


def needs(edit: Edit) -> tuple[bool, bool]:
    """Return whether an edit needs torch, and whether it needs a verdict on its time."""
    return "import torch" in edit.body, edit.kind in (None, "slower")


def run(edits: Sequence[Edit], torch: bool, verdicts: bool) -> list[Outcome]:
    # One round is enough for the other kinds. A gate that checks less is only easier to pass.
    options = ["--fail-on=output,memory,error", "--quick"]
    if verdicts:
        # The default budget is 45 seconds even for one script, and torch is here for its outputs.
        options = ["--fail-on=slower,output,memory,error", *["--budget=1s"] * torch]
    return run_gate(edits, torch, options)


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
            print(each.line, flush=True)
    card = Scorecard()
    for source, own in SOURCES.items():
        score(card, source, [each for each in outcomes if each.edit in own])
    card.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
