"""Every link in the docs, and every page that the code names, leads to something."""

import re
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])
MENTION = re.compile(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?")


def inline_tokens(page):
    """Yield each run of text with the token that opens it, such as a heading."""
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    for opening, token in pairwise(tokens):
        if token.type == "inline":
            yield opening.type, token.children


def anchors(page):
    """Return the anchors that GitHub gives the headings. A repeated one gets a number."""
    found = set()
    for opening, parts in inline_tokens(page):
        if opening != "heading_open":
            continue
        title = "".join(part.content for part in parts).lower()
        plain = re.sub(r"[^\w -]", "", title).replace(" ", "-")
        anchor, number = plain, 0
        while anchor in found:
            number += 1
            anchor = f"{plain}-{number}"
        found.add(anchor)
    return found


def relative_links(page):
    for _, parts in inline_tokens(page):
        for part in parts:
            target = part.attrs.get("href") or part.attrs.get("src")
            if target and "://" not in target:
                yield target


def resolve(link, page):
    path = link.partition("#")[0]
    return (page.parent / path).resolve() if path else page


def exists(link, page):
    file, anchor = resolve(link, page), link.partition("#")[2]
    if not file.exists():
        return False
    return not anchor or anchor in anchors(file)


def broken_links(page):
    return [link for link in relative_links(page) if not exists(link, page)]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What `upgrade --write` does\n\n```\n# code\n```\n\n"
        "[a](#what-upgrade---write-does) [b](#code) ![c](gone.png) [d](https://example.org)\n\n"
        "| x |\n|---|\n| [e](page.md#gone) |\n"
    )
    assert broken_links(page) == ["#code", "gone.png", "page.md#gone"]


def test_the_readme_links_every_page():
    readme = ROOT / "README.md"
    linked = {resolve(link, readme) for link in relative_links(readme)}
    pages = {page.resolve() for page in ROOT.glob("docs/**/*.md")}
    assert pages
    assert pages - linked == set()


def test_every_page_that_the_code_names_exists():
    mentions = set()
    for pattern in ("harness/**/*", "examples/*/*.yaml", "*.yaml", "*.py"):
        for file in ROOT.glob(pattern):
            if file.is_file() and "__pycache__" not in file.parts:
                mentions.update(MENTION.findall(file.read_text(errors="replace")))
    assert mentions
    assert {link for link in mentions if not exists(link, ROOT / "README.md")} == set()


@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "CHANGELOG.md"], ids=name_of)
def test_every_path_of_the_repository_that_a_page_names_exists(page):
    folders = "harness|tests/(?:unit|integration|cells|released|regressions)|examples|docker|tools"
    paths = re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architecture_names_files_and_mechanisms_that_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    folders = [ROOT / "harness", ROOT / "harness/probe", ROOT]
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", text)
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in folders)] == []

    mechanisms = re.findall(r"`(\w+)`,? in `([\w/]+\.py)`", text)
    assert mechanisms
    for name, path in mechanisms:
        source = (ROOT / "harness" / path).read_text()
        assert re.search(rf"(?m)^(def |class )?{name}\b", source), f"{path} does not define {name}"
