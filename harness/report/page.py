"""Render the report as one HTML file that needs no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.summary import upgrade_rows
from harness.analysis.document.types import Document, ResultRow
from harness.analysis.run import RunAnalysis
from harness.report import flame, markup, pictures
from harness.report.run import advice, screen, sections
from harness.suites import parse_case_id


def render(analysis: RunAnalysis, document: Document) -> str:
    figures, more_figures = pictures.figures(analysis, document)
    script = asset("page.js")
    return fill(
        "harness.report",
        "page.html",
        doc=document,
        name=Path(document["run"]).name,
        advice=advice,
        sections=sections,
        first=screen.screen(document),
        moved=upgrade_rows(document),
        by_cell=sections.by_cell(document["results"]),
        cases=sections.case_ids(document["results"]),
        rows=markup,
        staged=_staged(analysis, document),
        figures=figures,
        more_figures=more_figures,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def asset(name: str) -> str:
    return (files("harness.report") / "templates" / name).read_text("utf-8")


def fill(package: str, template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p) for p in (package, "harness.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=words, phrases=phrases, traits=parse_case_id)
    environment.globals.update(marks=markup.MARKS, number=markup.number, flame=flame)
    environment.filters |= {"compared": markup.compared, "tags": markup.tags}
    page = environment.get_template(template).render(style=asset("page.css"), **values)
    return words.printable(page)


def _staged(analysis: RunAnalysis, document: Document) -> list[tuple[ResultRow, float]]:
    """List the results that have several stages, each with the longest time in its family."""
    family = {case: name for name, cases in analysis.families.items() for case in cases}
    rows = [row for row in document["results"] if row["seconds"] and len(row["stages"]) > 1]
    groups = group_by(rows, lambda row: family[row["case"]])
    longest = {name: max(row["seconds"] or 0 for row in own) for name, own in groups.items()}
    return [(row, longest[family[row["case"]]]) for row in rows]
