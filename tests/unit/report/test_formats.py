import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len
from support import ROOT, row
from synthetic import HOSTILE, PIL, Maker, document, hostile, typical

from harness import words
from harness.analysis.gate.regressions import gated_document
from harness.analysis.run import RunAnalysis
from harness.cli.main import dispatch
from harness.report import formats
from harness.results import store

SHOWN = words.printable(HOSTILE)


def render(name, run):
    analysis = RunAnalysis(run)
    return formats.render(name, analysis, gated_document(analysis))


def test_the_terminal_leads_and_ends_with_the_answer(tmp_path):
    text = render("terminal", typical(tmp_path).finish())
    lines = text.splitlines()
    assert lines[0].startswith(f"Use fork with {PIL}: 40% less time")
    assert lines[-1] == " ".join(lines[:2])
    assert re.search(rf"{PIL} +[\d.]+ ms  [\d.]+ \[[\d.]+, [\d.]+\]  slower +9\* +3.0 +7.0\n", text)
    assert "samples/s" in text


@pytest.mark.parametrize("name", ["terminal", "markdown", "html", "csv"])
def test_an_inconclusive_row_reads_as_a_bound(tmp_path, name):
    run = typical(tmp_path, noise=0.2).finish()
    found = row(document(run), "twin", "shards/stream-pil")
    most = max(found["ratio_high"] - 1, 1 - found["ratio_low"])
    assert f"within ±{int(100 * most) + 1}%" in render(name, run)


@pytest.mark.parametrize("name", ["terminal", "markdown", "html", "csv", "json"])
def test_every_format_shows_the_basis(tmp_path, name):
    def mentions(folder, shared):
        maker = Maker(folder).cell("base").cell("other").time("base", PIL, 1)
        maker = maker.shares("other", PIL, "base") if shared else maker.time("other", PIL, 1)
        lines = render(name, maker.finish()).splitlines()
        return [
            line for line in lines if "same-code" in line and ("1.0" in line or "basis" in line)
        ]

    assert len(mentions(tmp_path / "a", True)) > len(mentions(tmp_path / "b", False))


def test_the_terminal_fits_100_columns_and_acts_on_nothing(tmp_path):
    text = render("terminal", hostile(tmp_path))
    assert max(map(cell_len, text.splitlines())) <= 100
    assert "\x1b" not in text


@pytest.mark.parametrize("name", ["terminal", "markdown", "html"])
def test_a_failure_is_told_once(tmp_path, name):
    reason = "Pillow did not compile. Its last lines:\n  no jpeglib.h\nThe whole log is at /x.log"
    maker = typical(tmp_path).cell("broken", "failed", reason).cell("too", "failed", reason)
    text = render(name, maker.finish())
    assert (text.count("no jpeglib.h"), text.count("/x.log")) == (1, 1)


@pytest.mark.parametrize("name", formats.SUFFIXES)
@pytest.mark.parametrize("reached", ["plan", "proof", "outputs", "baseline's turn"])
def test_a_run_can_be_reported_wherever_it_stopped(tmp_path, name, reached):
    maker = typical(tmp_path, rounds=int(reached == "baseline's turn"))
    maker.events = maker.events[: {"plan": 0, "proof": 2}.get(reached)]
    text = render(name, maker.finish(complete=False, groups=[{"fork"}]))
    assert "twin" in text
    assert name == "csv" or "The run is incomplete" in text


def test_markdown_keeps_text_as_text(tmp_path):
    page = MarkdownIt("commonmark").enable("table").render(render("markdown", hostile(tmp_path)))
    tags = set(re.findall(r"<(\w+)", page))
    assert not tags & {"script", "a", "h1", "code", "em"}
    assert "<strong>y" not in page
    assert "@z" not in page
    assert "<td>=SUM(A1) &lt;script&gt;window.injected=1&lt;/script&gt;|x|<br># **y**" in page


def test_markdown_has_every_effect_and_the_stage_that_changed_its_pixels(tmp_path):
    maker = Maker(tmp_path, rounds=3, turns=1).cell("base").time("base", PIL, 1)
    for number in range(15):
        maker.cell(f"c{number}").time(f"c{number}", PIL, 2, resize=9)
    run = maker.finish()
    effects = [line for line in render("markdown", run).splitlines() if line.startswith("| env: ")]
    assert len(effects) == 15
    assert all(line.endswith("| 9\\* | from resize |") for line in effects)
    assert "3 more are in the HTML" in render("terminal", run)


def test_markdown_names_the_scale_in_effects_and_results():
    lines = render("markdown", store.read(ROOT / "tests/released/format-2/run")).splitlines()
    scaled = [line for line in lines if line.endswith("scale: no image |")]
    assert any(line.startswith("| env: b against a | script/changed") for line in scaled)
    assert any(line.startswith("| script/changed | py3.11") for line in scaled)


def test_markdown_has_a_row_for_a_case_that_keeps_the_baseline(tmp_path):
    text = render("markdown", typical(tmp_path).finish())
    assert "| shards/stream-pil | keep the baseline | 1.00 | same | 0 |" in text


def test_markdown_of_a_huge_run_fits_a_comment_and_keeps_the_worst(tmp_path):
    maker = Maker(tmp_path, rounds=3, turns=1)
    for number in range(120):
        cell = f"{'<长>' * 12}{number}"
        maker.cell(cell, *(("failed", f"{number} {'&' * 4000}") if number % 2 else ()))
        for case in range(0 if number % 2 else 12):
            maker.time(cell, f"script/s{case}", 7 if (number, case) == (118, 11) else 1)
    text = render("markdown", maker.finish())
    assert 40_000 < len(text.encode()) < 60_000
    assert re.search(r"\| script/s11 \| \S+118 \| [^|]+ \| [^|]+ \| slower \|", text)
    assert "more are in the HTML and JSON reports" in text


def test_csv_has_the_documents_figures_and_no_formulas(tmp_path):
    run = hostile(tmp_path)
    rows = list(csv.DictReader(io.StringIO(render("csv", run))))
    results = document(run)["results"]
    assert [float(r["ratio"] or 0) for r in rows] == [r["ratio"] or 0 for r in results]
    assert rows[1]["cell"] == rows[1]["env"] == f"'{SHOWN}"
    assert not [text for r in rows for text in r.values() if text.startswith(tuple("=+-@"))]


def test_junit_fails_what_failed_and_not_what_is_slower(tmp_path):
    passing = ElementTree.fromstring(render("junit", typical(tmp_path / "a").finish()))
    assert (passing.get("tests"), passing.get("failures")) == ("12", "0")
    failing = ElementTree.fromstring(render("junit", hostile(tmp_path / "b")))
    assert [suite.get("failures") for suite in failing] == ["1", "0", "3", "0"]
    assert failing.find("testsuite/testcase/failure").get("message") == f"-{SHOWN}"
    assert failing[1].get("name") == SHOWN


def test_each_image_is_embedded_once(tmp_path):
    text = render("html", typical(tmp_path).finish())
    # The outputs differ from the reference by 1, 9 or 30 levels, in 8 results.
    assert text.count("<figure>") == 3


def test_the_manual_names_every_key(tmp_path):
    def keys(value):
        if isinstance(value, dict):
            inner = (v for k, v in value.items() if k not in ("variables", "axes", "releases"))
            return set(value).union(*map(keys, inner))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/json.md").read_text()))
    found = [document(typical(tmp_path / "a").finish()), document(hostile(tmp_path / "b"))]
    assert keys(found) - named == set()


@pytest.fixture
def stored(tmp_path):
    return str(hostile(tmp_path / "run").folder)


@pytest.mark.parametrize(
    ("file", "start"),
    [
        ("a.HTML", "<!doctype"),
        ("a.md", "## "),
        ("a.json", "{"),
        ("a.csv", "cell,"),
        ("b/a.xml", "<?xml"),
    ],
)
def test_the_suffix_chooses_the_format(stored, tmp_path, capsys, file, start):
    assert dispatch(["report", stored, "-o", str(tmp_path / file)]) == 0
    assert (tmp_path / file).read_text().lstrip().startswith(start)
    assert capsys.readouterr().out == ""


def test_json_goes_to_standard_output_beside_a_file(stored, tmp_path, capsys):
    file = tmp_path / "a.out"
    assert dispatch(["report", stored, "--json", "--format", "csv", "-o", str(file)]) == 0
    assert json.loads(capsys.readouterr().out)["cells"][1]["id"] == HOSTILE
    assert dispatch(["report", stored, "--format", "csv"]) == 0
    assert capsys.readouterr().out == file.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.pdf"], "Add --format"),
        (["--format", "pdf"], "'junit'"),
        (["--json", "--format", "html"], "Add -o FILE"),
        (["-o", "plan.json"], "would be lost"),
        (["-o", "plan.json/a.md"], "Cannot write"),
        (["-o", "outputs"], "is a directory"),
    ],
)
def test_bad_usage(stored, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(stored)
    assert dispatch(["report", ".", *arguments]) == 2
    assert message in capsys.readouterr().err
