"""The answer of `audit`, for people."""

from harness.commands.audit.types import AuditDocument
from harness.report.audit import finding_items
from harness.report.layout import screen
from harness.report.layout.blocks import (
    Block,
    Section,
    SectionKind,
    Tone,
    answer,
    plain_items,
)
from harness.words import count


def blocks(audit: AuditDocument) -> list[Block]:
    findings = audit["findings"]
    if findings:
        title = f"{audit['loader']} has {count(len(findings), 'finding')}."
        heading = answer(title, tone=Tone.FAILED)
    else:
        heading = answer(f"No fault was found in {audit['loader']}.")
    limits = [*audit["unchecked"], *_not_tried(audit), *audit["notes"]]
    footer = Section(_coverage(audit), [plain_items(limits)] if limits else [], SectionKind.SUMMARY)
    fitted = screen.fit([screen.ScreenPart(heading, finding_items(findings))], footer)
    return [screen.screen(fitted, footer)]


def _coverage(audit: AuditDocument) -> str:
    if audit["epoch_samples"] is None:
        samples = f"{audit['samples']:,} samples of a stream whose end was not reached"
    else:
        samples = f"{audit['samples']:,} of {audit['epoch_samples']:,} samples"
    where = f"{count(audit['workers'], 'worker')} in {count(audit['ranks'], 'rank')}"
    return f"It read {samples}, with {where}, over {count(audit['epochs'], 'epoch')}."


def _not_tried(audit: AuditDocument) -> list[str]:
    """Name the flags that would check more."""
    sentences = []
    if not audit["complete"] and audit["epoch_samples"] is not None:
        sentences.append("A sample that was not read may still raise. --full reads them all.")
    if audit["workers"] < 2:
        sentences.append("Many faults need several workers. --workers 2 checks for those.")
    if audit["ranks"] < 2:
        sentences.append("For several GPUs, --ranks 2 checks how ranks share the samples.")
    return sentences
