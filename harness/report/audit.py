"""Show the findings of an audit as blocks."""

import textwrap
from collections.abc import Sequence

from harness.analysis.audit.findings import LoaderFinding
from harness.report.layout.blocks import Item, Tone


def finding_items(findings: Sequence[LoaderFinding]) -> list[Item]:
    """Return an item for each finding. A fix that several findings share is shown once."""
    items, shown = [], set()
    for finding in findings:
        advice, _, code = finding["fix"].partition("\n")
        if finding["fix"] in shown:
            advice, code = "The fix above mends this too.", ""
        shown.add(finding["fix"])
        text = f"{finding['message']} {advice}"
        lines = textwrap.dedent(code).splitlines()
        items.append(Item(finding["kind"], text, lines, tone=Tone.FAILED, brief=finding["message"]))
    return items
