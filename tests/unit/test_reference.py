"""The generated pages of docs/reference/."""

import re

import pytest

from harness.cli.main import imgmatrix
from tools.reference import FOLDER, documents, pages


@pytest.fixture(scope="module")
def generated():
    return pages()


@pytest.mark.parametrize("name", ["commands.md", "matrix.md", "json.md"])
def test_a_page_is_current(generated, name):
    assert (FOLDER / name).read_text("utf-8") == generated[name], "Run `nox -s docs`."


def test_every_command_has_its_document():
    without_their_own = {"report", "merge", "schema", "shell"}
    assert imgmatrix.commands.keys() - documents.DOCUMENTS.keys() == without_their_own


def test_each_type_has_one_heading_and_each_link_leads_to_one(generated):
    page = generated["json.md"]
    anchors = [title.lower().replace(" ", "-") for title in re.findall(r"(?m)^##+ (.*)", page)]
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r"\]\(#(.*?)\)", page)) == set(anchors)
