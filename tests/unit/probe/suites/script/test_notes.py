"""What is said about a script's output that changed, or that could not be compared."""

import pytest

from harness.analysis.document import phrases
from harness.probe.outputs import values


@pytest.mark.parametrize(
    ("code", "state", "note"),
    [
        ("lambda: B", "opaque", "a value of type function cannot be compared"),
        ("[image(1), __import__('hashlib').md5(b'%d' % B)]", "opaque", "HASH"),
        ("type('Closed', (), {'get': lambda _: B})()", "opaque", "type Closed"),
        ("object()", "opaque", "type object"),
        ("(B * (n > 50) for n in itertools.count())", "opaque", "an iterator that does not end"),
        ("None", "no-output", "no output"),
        ("os.urandom(8)", "not-repeatable", "not repeatable"),
        ("[image(1), np.random.default_rng().random(3)]", "not-repeatable", "not repeatable"),
    ],
)
def test_what_was_not_compared_says_so(compare, code, state, note):
    found = compare(code, twice=True)
    assert found["output_changed"] is found["max_abs_diff"] is None
    assert (found["output_state"], note in found["output_note"]) == (state, True)


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("os.urandom(8 * B)", "the output stopped being repeatable"),
        (
            "np.arange(3) + B, os.urandom(8)",
            "result[0] is compared exactly, and differs by up to 1",
        ),
        ("B * (next(CALL) > 2)", "the value changed in call 3"),
        ("B and image().save('a.png') or None", "the file a.png is new"),
    ],
)
def test_the_note_says_what_changed(compare, code, note):
    found = compare(code, twice=True)
    assert (found["output_changed"], found["output_note"]) == (True, note)


def test_numbers_that_are_no_image_are_not_described_in_levels(compare):
    text = phrases.difference(compare("np.random.rand(4, 4) + B / 2"))
    assert text == "result is compared to rounding, and differs by up to 0.5"


def test_missing_pixels_are_compared_only_by_their_hashes(compare):
    assert compare("image(0)", blob=lambda _: None)["output_changed"] is False
    assert compare("image(1)", blob=lambda _: None)["output_state"] == "not-stored"


def test_an_older_run_is_compared_only_where_it_describes_alike(compare):
    def older(text):
        def edit(stage):
            keys = ("sha256", "shape", "kept_as", "dtype", "scale")
            arrays = [{key: array[key] for key in keys} for array in stage["arrays"]]
            return {"name": "run", "arrays": arrays, "text_sha256": values.sha256(text)}

        return edit

    assert compare("[image(9), 1]", edit=older("[<pixels>, 1]"))["max_abs_diff"] == 9
    found = compare("types.SimpleNamespace(a=1)", edit=older("namespace(a=1)"))
    assert (found["output_changed"], found["output_state"]) == (None, "older-format")
