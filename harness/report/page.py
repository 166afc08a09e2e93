"""The report as one HTML file that needs no network."""

import base64
import hashlib
import math
from importlib.resources import files
from pathlib import Path

import jinja2

from harness import words
from harness.analysis.document.build import Document, Row
from harness.analysis.document.fields import grouped
from harness.analysis.run import RunAnalysis
from harness.report import advice, gate_summary, markup, phrases, pictures, sections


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
        gate_summary=gate_summary,
        by_cell=grouped(document["results"], "cell"),
        cases=list(grouped(document["results"], "case")),
        results=sections.results_by_pair(document),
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
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(package), jinja2.PackageLoader("harness.report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "words": words,
        "phrases": phrases,
        "marks": markup.MARKS,
        "shade": _shade,
    }
    environment.globals["number"] = markup.number
    environment.filters |= {"compared": markup.compared, "tags": markup.tags}
    page = environment.get_template(template).render(style=asset("page.css"), **values)
    return words.printable(page)


def _shade(row: Row) -> str:
    """Only a verdict earns a strong colour. Without one, a large ratio gets the faintest."""
    size = abs(math.log2(row["ratio"] or 1))
    if row["verdict"] in ("faster", "slower"):
        return f"{row['verdict']}{1 + (size > 0.3) + (size > 1)}"
    if size > 0.25:
        return "faster1" if row["ratio"] < 1 else "slower1"
    return "plain"


def _staged(analysis: RunAnalysis, document: Document) -> list[tuple[Row, float]]:
    """Results with several stages, each with its scale: the longest time in its family."""
    family = {case: name for name, cases in analysis.families.items() for case in cases}
    rows = [row for row in document["results"] if row["seconds"] and len(row["stages"]) > 1]
    longest: dict[str, float] = {}
    for row in rows:
        name = family[row["case"]]
        longest[name] = max(longest.get(name, 0), row["seconds"])
    return [(row, longest[family[row["case"]]]) for row in rows]
