"""The one screen that every report opens with."""

import html
import re
import shutil

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len
from synthetic import IMAGE, PIL, Maker, default_matrix, document, hostile, typical

from harness.analysis.run import RunAnalysis
from harness.cli.main import dispatch
from harness.probe.catalog.pipelines import PIPELINES
from harness.report import formats
from harness.report.layout import terminal
from harness.report.layout.blocks import Item, Items
from harness.report.run.text import for_terminal


def printed(capsys, run, *options):
    assert dispatch(["report", str(run.folder), *options]) == 0
    return capsys.readouterr().out


def rows(text):
    """Count the rows that the text fills in a terminal of 80 columns."""
    return sum(max(1, -(-cell_len(line) // 80)) for line in text.splitlines())


def flat(text):
    return " ".join(text.split())


def test_the_default_run_has_its_advice_and_every_axis_on_one_screen(tmp_path, capsys):
    run = default_matrix(tmp_path, fork=0.6, v2=0.63).finish(busy=0.9)
    (tmp_path / "report.html").touch()
    text = printed(capsys, run)
    assert rows(text) <= 45
    assert all(line in text for line in PIPELINES["v2-uint8"].code.splitlines())
    assert re.search(r"imgmatrix export 2.13.0-simd-\S+ --wheel -o wheel\n", text)
    _, matter, same, changed, rest = re.split(
        "What matters|No difference found|What changed the output|Warnings", flat(text)
    )
    assert re.search(r"pillow-simd.* against pillow==12.1.1: \d\d% less time", matter)
    assert re.search(r"2.1.2 against 2.13.0: \d+% more time in transforms/v2", matter)
    assert re.search(r"ijg==9e against .* more time .* It changes the output", matter)
    assert "libjpeg-turbo==3.2.0 against libjpeg-turbo==2.1.4" in same
    assert "against the baseline" in same
    assert f"ijg: {PIL} (up to 17 levels)" in changed
    assert "Heavy load" in rest
    assert text.endswith(f"Report: {tmp_path}/report.html\n")


def test_all_prints_the_rest_after_the_same_screen(tmp_path, capsys):
    run = typical(tmp_path).finish()
    short, whole = printed(capsys, run), printed(capsys, run, "--all")
    assert whole.startswith(short[: short.index("Baseline base.")])
    assert "What each cell loaded" in whole
    assert "Each case in each cell" in whole
    assert "Each case in each cell" not in short


def test_many_cells_and_failures_stay_on_one_screen(tmp_path, capsys):
    maker = Maker(tmp_path, rounds=3, turns=1)
    for number in range(90):
        cell = f"cell{number}"
        maker.cell(cell, *(("failed", f"cause {number}\n" * 30) if number % 3 == 1 else ()))
        if number % 3 != 1:
            maker.time(cell, "script/a", 1 + number % 2, resize=number % 50)
    run = maker.finish(complete=False)
    text = printed(capsys, run)
    assert rows(text) <= 45
    assert len(re.findall(r"(?m)^ +and \d+ more$", text)) == 3
    assert "cause 1 " in text
    assert "The run is incomplete" in text
    assert "cause 88\n" in printed(capsys, run, "--all")


def test_wide_and_hostile_names_stay_on_one_screen(tmp_path, capsys):
    assert rows(printed(capsys, hostile(tmp_path))) <= 45


@pytest.mark.parametrize("name", ["markdown", "html"])
def test_the_pages_open_with_the_same_screen(tmp_path, name):
    run = default_matrix(tmp_path, fork=0.6, v2=0.63).finish()
    found = document(run)
    page = formats.render(name, RunAnalysis(run), found)
    page = MarkdownIt().render(page) if name == "markdown" else page.partition("<main>")[2]
    page = html.unescape(re.sub("<[^>]*>", " ", page))
    shown = terminal.render(for_terminal(found)).partition("`imgmatrix")[0]
    wanted, got = (re.findall(r"[\w%±]+", text) for text in (shown, page))
    assert got[got.index("Keep") :][: len(wanted)] == wanted


def test_a_quick_run_claims_nothing(tmp_path, capsys):
    text = flat(printed(capsys, typical(tmp_path, rounds=1).finish()))
    assert text.startswith("Too few rounds for verdicts. Best so far: fork")
    assert "What seems to matter" in text
    assert "Step 1" not in text


def test_one_cell_lists_its_times(tmp_path, capsys):
    maker = Maker(tmp_path).cell("base").time("base", "script/a", 1).time("base", "script/b", 0.01)
    assert re.search(r"Times\n  script/b: [\d.]+ ms\n", printed(capsys, maker.finish()))


def test_memory_that_grows_is_on_the_screen(tmp_path, capsys):
    maker = Maker(tmp_path).cell("base").time("base", "script/a", 1)
    text = printed(capsys, maker.case("base", "script/a", "ok", growth_bytes=65536).finish())
    assert "script/a keeps 65,536 bytes with each call, in base." in text


@pytest.mark.parametrize("name", ["terminal", "markdown", "html"])
def test_pixels_that_were_not_compared_are_not_identical_and_earn_no_advice(tmp_path, name):
    maker = Maker(tmp_path).cell("base").cell("other").time("base", "script/a", 1)
    run = maker.time("other", "script/a", 0.5, output=IMAGE + 1).finish()
    shutil.rmtree(tmp_path / "outputs")
    found = document(run)
    assert found["recommendation"]["outcome"] == "keep"
    text = formats.render(name, RunAnalysis(run), found)
    assert "other, but its output was not compared" in flat(text)
    own = [line for line in text.splitlines() if "other" in line]
    assert own
    assert not [line for line in own if re.search("identical(?! code)", line)]


def test_advice_on_time_alone_says_so_and_never_leads_before_compared_pixels(tmp_path, capsys):
    nothing = {"name": "run", "arrays": [], "calls": 4, "later": [], "empty": True}
    nothing |= {"text": "None", "text_sha256": "0", "opaque": []}

    def silent(folder):
        maker = Maker(folder).cell("base").cell("other")
        for cell, seconds in (("base", 1), ("other", 0.5)):
            maker.time(cell, "script/silent", seconds)
            maker.case(cell, "script/silent", "ok", stages=[nothing])
        return maker

    text = flat(printed(capsys, silent(tmp_path / "a").finish()))
    assert text.startswith("Use other with script/silent")
    assert "This is on time alone" in text
    assert "identical" not in text
    maker = silent(tmp_path / "b").time("base", "script/a", 1).time("other", "script/a", 1, 9)
    assert printed(capsys, maker.finish()).startswith("Keep the baseline, base, for script/a.")


def test_a_command_with_a_long_wheel_is_continued_as_a_shell_reads_it():
    wheel = "wheel/pillow-12.1.1.post0+simd.avx2.turbo3.2.0-cp311-cp311-manylinux_2_28_x86_64.whl"
    command = f"pip install --force-reinstall {wheel}"
    _, *lines = terminal.render([Items([Item("Or", "Run:", [command])])]).splitlines()
    assert max(map(len, lines)) <= 100
    assert "\n".join(lines).replace("\\\n", "").split() == command.split()
