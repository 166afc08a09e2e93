"""The results as JUnit XML: a suite for each cell, and one for the gate."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness import words
from harness.analysis.document.build import Document, Row
from harness.analysis.document.fields import grouped
from harness.report import advice, phrases
from harness.results.run import FAILED, MISMATCH, OK, SKIPPED


def render(document: Document) -> str:
    root = Element("testsuites", name="imgmatrix")
    by_cell = grouped(document["results"], "cell")
    for cell in document["cells"]:
        name = words.printable(cell["id"])
        suite = SubElement(root, "testsuite", name=name, timestamp=document["created"][:19])
        properties = SubElement(suite, "properties")
        for key, value in cell["loaded"].items():
            if value is not None:
                SubElement(properties, "property", name=key, value=words.printable(str(value)))
        if cell["status"] in (FAILED, MISMATCH):
            _outcome(SubElement(suite, "testcase", classname=name, name="cell"), cell)
        for row in by_cell.get(cell["id"], ()):
            test = SubElement(suite, "testcase", classname=name, name=words.printable(row["case"]))
            test.set("time", f"{row['seconds'] or 0:.9f}")
            if row["status"] == OK:
                SubElement(test, "system-out").text = words.printable(_figures(row))
            else:
                _outcome(test, row)
        if cell["id"] == document["baseline"]:
            lines = (advice.headline(document), *(w["message"] for w in document["warnings"]))
            SubElement(suite, "system-out").text = words.printable("\n".join(lines))
        _count(suite)
    if document["gate"]:
        _gate(SubElement(root, "testsuite", name="gate"), document)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _gate(suite: Element, document: Document) -> None:
    for kind in document["gate"]["fail_on"]:
        rows = [row for row in document["gate"]["regressions"] if row["kind"] == kind]
        if not rows:
            SubElement(suite, "testcase", classname="gate", name=kind)
        for row in rows:
            name = words.printable(f"{kind}: {row['case'] or 'the cell'} in {row['cell']}")
            outcome = {"status": kind, "reason": row["message"]}
            if row["accepted"] is not None:
                outcome = {"status": SKIPPED, "reason": f"accepted: {row['accepted']}"}
            _outcome(SubElement(suite, "testcase", classname="gate", name=name), outcome)
    _count(suite)


def _outcome(test: Element, row: Row) -> None:
    reason = words.printable(row["reason"] or row["status"])
    tag = "skipped" if row["status"] == SKIPPED else "failure"
    element = SubElement(test, tag, message=reason)
    if tag == "failure":
        element.set("type", row["status"])
        element.text = words.printable(row.get("details") or reason)


def _figures(row: Row) -> str:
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
