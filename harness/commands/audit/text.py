"""The answer of `audit`, for people."""

from harness.commands.audit.types import AuditDocument
from harness.report.audit import finding_items
from harness.report.layout import screen, terminal
from harness.report.layout.blocks import (
    Block,
    Items,
    Screen,
    Section,
    Tone,
    answer,
    plain_items,
)
from harness.words import count


def blocks(audit: AuditDocument) -> list[Block]:
    """Show every finding, and as many of their fixes as fit on one screen."""
    most_fixes = len(audit["findings"])
    while most_fixes > 1 and terminal.screen_height(_content(audit, most_fixes)) > screen.HEIGHT:
        most_fixes -= 1
    return [Screen(_content(audit, most_fixes))]


def _content(audit: AuditDocument, most_fixes: int) -> list[Block]:
    findings = audit["findings"]
    if findings:
        title = f"{audit['loader']} has {count(len(findings), 'finding')}."
        heading = answer(title, Items(finding_items(findings, most_fixes)), tone=Tone.FAILED)
    else:
        heading = answer(f"No fault was found in {audit['loader']}.")
    limits = [*audit["unchecked"], *_not_tried(audit), *audit["notes"]]
    if most_fixes < len({finding["fix"] for finding in findings}):
        limits.insert(0, "`imgmatrix report --json` has the other fixes.")
    return [heading, Section(_coverage(audit), [plain_items(limits)] if limits else [])]


def _coverage(audit: AuditDocument) -> str:
    if not audit["epochs"] and not audit["samples"]:
        return "It read no epoch."
    if audit["epoch_samples"] is None:
        samples = f"{audit['samples']:,} samples of a stream whose end was not reached"
    else:
        samples = f"{audit['samples']:,} of {audit['epoch_samples']:,} samples"
    where = f"{count(audit['workers'], 'worker')} in {count(audit['ranks'], 'rank')}"
    return f"It read {samples}, with {where}, over {count(audit['epochs'], 'epoch')}."


def _not_tried(audit: AuditDocument) -> list[str]:
    """Name the flags that would check more."""
    sentences: list[str] = []
    if not audit["epochs"]:
        return sentences
    if not audit["complete"] and audit["epoch_samples"] is not None:
        sentences.append("A sample that was not read may still raise. --full reads them all.")
    if audit["workers"] < 2:
        sentences.append("Many faults need several workers. --workers 2 checks for those.")
    if audit["ranks"] < 2:
        sentences.append("For several GPUs, --ranks 2 checks how ranks share the samples.")
    return sentences
