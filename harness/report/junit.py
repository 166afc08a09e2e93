"""Render the results as JUnit XML: a suite for each cell, and one for the gate."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness import words
from harness.analysis.document.types import Document, Gate, ResultRow
from harness.report import advice, phrases, sections
from harness.results.kinds import BROKEN, Status


def render(document: Document) -> str:
    root = Element("testsuites", name="imgmatrix")
    by_cell = sections.by_cell(document["results"])
    for cell in document["cells"]:
        name = words.printable(cell["id"])
        suite = SubElement(root, "testsuite", name=name, timestamp=document["created"][:19])
        properties = SubElement(suite, "properties")
        for key, value in cell["loaded"].items():
            if value is not None:
                SubElement(properties, "property", name=key, value=words.printable(str(value)))
        if cell["status"] in BROKEN:
            test = SubElement(suite, "testcase", classname=name, name="cell")
            _outcome(test, cell["status"], cell["reason"])
        for row in by_cell.get(cell["id"], ()):
            test = SubElement(suite, "testcase", classname=name, name=words.printable(row["case"]))
            test.set("time", f"{row['seconds'] or 0:.9f}")
            if row["status"] == Status.OK:
                SubElement(test, "system-out").text = words.printable(_figures(row))
            else:
                _outcome(test, row["status"], row["reason"], row.get("details"))
        if cell["id"] == document["baseline"]:
            lines = (advice.headline(document), *(w["message"] for w in document["warnings"]))
            SubElement(suite, "system-out").text = words.printable("\n".join(lines))
        _count(suite)
    if gate := document["gate"]:
        _gate(SubElement(root, "testsuite", name="gate"), gate)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _gate(suite: Element, gate: Gate) -> None:
    for kind in gate["fail_on"]:
        rows = [row for row in gate["regressions"] if row["kind"] == kind]
        if not rows:
            SubElement(suite, "testcase", classname="gate", name=kind)
        for row in rows:
            name = words.printable(f"{kind}: {row['case'] or 'the cell'} in {row['cell']}")
            test = SubElement(suite, "testcase", classname="gate", name=name)
            if row["accepted"] is None:
                _outcome(test, kind, row["message"])
            else:
                _outcome(test, Status.SKIPPED, f"accepted: {row['accepted']}")
    _count(suite)


def _outcome(test: Element, status: str, reason: str | None, details: str | None = None) -> None:
    message = words.printable(reason or status)
    if status == Status.SKIPPED:
        SubElement(test, "skipped", message=message)
    else:
        failure = SubElement(test, "failure", message=message, type=status)
        failure.text = words.printable(details or message)


def _figures(row: ResultRow) -> str:
    return (
        f"time {words.duration(row['seconds'])}; ratio {phrases.ratio(row)} against "
        f"{row['against']}; verdict {phrases.verdict(row)}; output: {phrases.difference(row)}; "
        f"peak memory {words.memory(row['peak_bytes'])}; "
        f"page faults {words.amount(row['page_faults'])}"
    )


def _count(element: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in tags.items():
        element.set(name, str(len(list(element.iter(tag)))))
