"""The three renderers, on blocks made by hand."""

import re

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from harness.report.layout import html, markdown, terminal
from harness.report.layout.blocks import (
    Code,
    Column,
    ColumnKind,
    Item,
    Items,
    Paragraph,
    Screen,
    Section,
    SectionKind,
    Table,
    TableRow,
    Value,
    answer,
    text_row,
)

WHEEL = f"{'x' * 100}.whl"
COLUMNS = [
    Column("case"),
    Column("cell", ColumnKind.GROUP),
    Column("time", ColumnKind.NUMBER),
    Column("note", ColumnKind.NOTE),
]


def every_block(text):
    table = Table([Column(text), Column(text)], [TableRow([Value(text, badge=text), Value(text)])])
    inner = [Paragraph(text), Items([Item(text, text, [text], text)]), Code([text]), table]
    return [Section(text, inner, kind, anchor=text) for kind in SectionKind]


def test_the_terminal_indents_sections_and_aligns_labels():
    steps = Items([Item("Step 1", "Install it.", ["pip install x"]), Item("Or", "Wait.")])
    assert terminal.render([answer("Use x.", steps), Paragraph("2 cells.")]).splitlines() == [
        "Use x.",
        "  Step 1  Install it.",
        "          pip install x",
        "  Or      Wait.",
        "",
        "2 cells.",
    ]


def test_one_table_in_each_format():
    rows = [
        text_row("decode", "base", "10 ms", ""),
        text_row("resize", "base", "2 ms", "noisy"),
        text_row("decode", "fork", "5 ms", ""),
    ]
    blocks = [Table(COLUMNS, rows)]
    assert terminal.render(blocks).splitlines() == [
        "base       time",
        "  decode  10 ms",
        "  resize   2 ms",
        "      noisy",
        "fork       time",
        "  decode   5 ms",
    ]
    assert "| resize | base | 2 ms | noisy |\n" in markdown.render(blocks)
    assert ">resize</th><td>base</td><td>2 ms</td><td>noisy</td>" in html.render(blocks)


@pytest.mark.parametrize("render", [markdown.render, html.render])
def test_a_column_with_no_notes_is_left_out(render):
    text = render([Table(COLUMNS, [text_row("decode", "base", "10 ms", "")])])
    assert "time" in text
    assert "note" not in text


@pytest.mark.parametrize("word", ["word ", "长", "x"])
def test_the_terminal_wraps_all_but_code(word):
    long = word * 150
    table = Table(COLUMNS, [text_row(long, long, "1 ms", long)])
    texts = Table([Column(""), Column("")], [text_row("name", long)])
    blocks = [Section(long, [Paragraph(long), Items([Item("label", long)]), table, texts])]
    assert max(map(cell_len, terminal.render(blocks).splitlines())) <= 100
    assert max(map(cell_len, terminal.render([Screen(blocks)]).splitlines())) <= 80
    assert terminal.render([Code([long])]) == f"{long}\n"


def shown_code(line):
    return [each.strip() for each in terminal.render([Items([Item("", "", [line])])]).splitlines()]


def test_a_long_command_is_continued_before_a_wheel():
    lines = shown_code(f"pip install 'numpy<2' {WHEEL}")
    assert lines[1:] == ["pip install 'numpy<2' \\", WHEEL]


@pytest.mark.parametrize("line", ["pip install 'pillow @ ./{}'", 'cp "my wheels/{}" .', "# Use {}"])
def test_a_command_is_not_continued_in_quotes_or_in_a_comment(line):
    assert shown_code(line.format(WHEEL))[1:] == [line.format(WHEEL)]


def test_html_keeps_the_lines_of_a_title_and_a_paragraph():
    text = html.render([answer("One.\nTwo.", Paragraph("a 1 -> 2\nb 3 -> 4"))])
    assert "<h1>One.<br>Two.</h1>" in text
    assert "<p>a 1 -&gt; 2<br>b 3 -&gt; 4</p>" in text


def test_a_row_for_grep_stays_on_one_line():
    table = Table([Column(""), Column("")], [text_row("x" * 150, "y z")], one_line=True)
    assert terminal.render([table]) == f"{'x' * 150}  y z\n"


def test_the_terminal_passes_on_no_control_character():
    assert "\x1b" not in terminal.render(every_block("\x1b[2J"))


def test_text_stays_text_in_markdown_and_html():
    blocks = every_block('"><script>x</script> [a](b) *c* ```\n\n# d')
    page = MarkdownIt("commonmark").enable("table").render(markdown.render(blocks))
    assert not set(re.findall(r"<(\w+)", page)) & {"script", "a", "em", "h1"}
    assert "<script" not in html.render(blocks)


def test_markdown_keeps_the_most_important_rows_of_a_large_table():
    rows = [TableRow([Value(f"row {number:0100}")], -number) for number in range(2000)]
    text = markdown.render([Table([Column("name")], rows), Paragraph("The end.")])
    shown = text.count("| row ")
    assert 50_000 < len(text.encode()) <= markdown.LIMIT_BYTES
    assert f"| row {1999:0100} |" in text
    assert text.endswith(f"{2000 - shown} more are in the HTML and JSON reports.\n\nThe end.\n")


def test_markdown_of_many_sections_fits_a_comment():
    text = markdown.render([Section("title", [Paragraph("x" * 1000)])] * 100)
    assert 50_000 < len(text.encode()) <= markdown.LIMIT_BYTES
