"""Which errors count as the same error."""

import pytest

from harness.search import signatures


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ImportError: no X in 'PIL' (/a/1f/PIL/i.py)", "ImportError: no X in 'PIL' (/b/PIL/i.py)"),
        ("OSError: cannot read <BytesIO at 0x7f3a>", "OSError: cannot read <BytesIO at 0x55e1b0>"),
        ("ValueError: 9.0.0.post1 is too old", "ValueError: 10.1.0 is too old"),
        ("OSError: cannot read image_12.jpg in v1.2", "OSError: cannot read image_7.jpg in v2.0"),
        ("AssertionError: peak 47 MiB", "AssertionError: peak 46.5 MiB"),
        ("AssertionError: got deadbeefcafe", "AssertionError: got 0a1b2c3d4e5f"),
        ("AttributeError: no 'A'", "AttributeError: no 'A'. Did you mean: 'B'?"),
        ("AttributeError: no attribute 'float'", "AttributeError: no attribute 'float'."),
        ("ValueError: bad mode", "ValueError: bad mode. Convert the image first."),
    ],
)
def test_versions_paths_and_addresses_do_not_make_another_error(one, other):
    assert signatures.signature(one, None) == signatures.signature(other, None)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ValueError: bad mode", "TypeError: bad mode"),
        ("AttributeError: no attribute 'ANTIALIAS'", "AttributeError: no attribute 'Resampling'"),
        ("ImportError: No module named 'h5py'", "ImportError: No module named 'cv2'"),
        ("ImportError: No module named 'part_1'", "ImportError: No module named 'part_2'"),
        ("TypeError: cannot take uint8", "TypeError: cannot take float32"),
        ("exited with status 1", "exited with status 2"),
        ("crashed: killed by SIGSEGV", "crashed: killed by SIGABRT"),
    ],
)
def test_other_types_and_messages_are_other_errors(one, other):
    assert signatures.signature(one, None) != signatures.signature(other, None)


def test_bare_assertions_are_told_apart_by_their_line():
    def at(line):
        details = f'  File "./job.py", line {line}, in <module>\n    assert x\nAssertionError'
        return signatures.signature("AssertionError", details)

    assert at(3) == at(3) != at(4)


def test_a_traceback_to_paste_does_not_show_where_the_cell_is():
    frame = '  File "{}site-packages/demo.py", line 1, in run\nValueError'
    own = "/home/ann lee/.cache/imgmatrix/cell/48c848d9/lib/python3.11/"
    assert signatures.traceback(frame.format(own)) == frame.format("").strip()
