"""The sentences for the notes of a search."""

import ast
from pathlib import Path
from string import Formatter

import harness.search
from harness.commands.searches.notes import SENTENCES, sentence
from harness.search.notes import NoteKind, SearchNote


def notes_in_the_source():
    """Yield the kind and the names of the facts of each `SearchNote(NoteKind.X, name=...)`."""
    for file in Path(harness.search.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if not isinstance(node, ast.Call) or ast.unparse(node.func) != "SearchNote":
                continue
            owner, _, kind = ast.unparse(node.args[0]).partition(".")
            facts = {keyword.arg for keyword in node.keywords}
            if owner == "NoteKind" and None not in facts:
                yield NoteKind[kind], facts


def test_every_kind_of_note_has_a_sentence():
    assert set(SENTENCES) == set(NoteKind)


def test_each_note_has_the_facts_that_its_sentence_names():
    notes = list(notes_in_the_source())
    assert len(notes) > len(NoteKind) / 2
    for kind, facts in notes:
        named = {name for _, name, _, _ in Formatter().parse(SENTENCES[kind]) if name}
        assert facts == named, kind


def test_a_reason_is_cut_to_its_first_line_and_its_braces_stay():
    note = SearchNote(NoteKind.NO_RESULT, setup="1.0", reason="KeyError: {a}.\nmore")
    assert sentence(note) == "1.0 gave nothing to compare: KeyError: {a}"


def test_other_undecided_pairs_are_named_in_the_same_note():
    pairs = [("b", "c"), ("c", "d")]
    note = SearchNote(NoteKind.NO_TIME_VERDICT, first="a", second="b", other_pairs=pairs)
    assert sentence(note).endswith("Raise --budget. The same holds for b and c; c and d.")
