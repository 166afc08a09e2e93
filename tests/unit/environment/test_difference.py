"""What moved between two environments."""

from types import SimpleNamespace

from harness.environment.difference import cell_moves, in_words, moves


def cell(releases, packages):
    return SimpleNamespace(releases=releases, packages=packages)


def test_a_package_may_change_go_or_come():
    assert moves({"b": "1", "same": "1", "a": "1"}, {"new": "3", "same": "1", "b": "2"}) == [
        {"name": "b", "before": "1", "after": "2"},
        {"name": "a", "before": "1", "after": None},
        {"name": "new", "before": None, "after": "3"},
    ]


def test_what_the_user_chose_comes_first_and_is_listed_once():
    before = cell({"torch": "1", "pillow": "1"}, {"zlib": "1", "pytorch": "1", "pillow": "1"})
    after = cell({"torch": "2", "pillow": "2"}, {"zlib": "2", "pytorch": "2", "pillow": "2"})
    rows = cell_moves(before, after)
    assert [(row["name"], row["underneath"]) for row in rows] == [
        ("torch", False),
        ("pillow", False),
        ("zlib", True),
    ]
    assert in_words(rows) == "torch 1 -> 2, pillow 1 -> 2 and 1 more"


def test_dependencies_are_named_if_nothing_else_moved():
    assert in_words(cell_moves(cell({}, {"zlib": "1"}), cell({}, {}))) == "zlib 1 -> none"
    assert in_words([]) == "other builds of the same releases"
