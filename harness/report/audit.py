"""Show the findings of an audit as blocks."""

import textwrap
from collections.abc import Sequence

from harness.analysis.audit.findings import LoaderFinding
from harness.report.layout.blocks import Item


def finding_items(findings: Sequence[LoaderFinding], most_fixes: int | None = None) -> list[Item]:
    """Return the findings, each with its fix. Findings that share a fix stand together."""
    by_fix: dict[str, list[LoaderFinding]] = {}
    for finding in findings:
        by_fix.setdefault(finding["fix"], []).append(finding)
    items = []
    for number, (fix, its_findings) in enumerate(by_fix.items()):
        items += [Item("", f"{each['kind']}: {each['message']}") for each in its_findings]
        if most_fixes is None or number < most_fixes:
            advice, _, code = fix.partition("\n")
            items.append(Item("", f"Fix: {advice}", textwrap.dedent(code).splitlines()))
    return items
