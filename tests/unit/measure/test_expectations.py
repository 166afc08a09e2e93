"""A proof is compared with what the cell asked for."""

import pytest

from harness.matrix.axes import AXES, Axis, Form
from harness.measure.expectations import judge

PROOF = {
    "errors": {},
    "installed": {"six": "1.16.0"},
    "pillow": "9.5.0",
    "pillow_file": "/site/PIL/_imaging.so",
    "jpeg": "ijg 9e",
    "jpeg_file": "/lib/libjpeg.so.9",
    "torch": "2.1.2.post104",
}


@pytest.fixture(autouse=True)
def pypi_axes(monkeypatch):
    for name in ("six", "idna"):
        monkeypatch.setitem(AXES, name, Axis(name, "", Form.VERSION, pypi=name))


def test_other_spellings_of_a_version_agree():
    expected = {"pillow": "9.5", "torch": "2.1.2", "jpeg_headers": "ijg 9e", "six": "1.16"}
    assert judge(expected, PROOF) == ("ok", None)


@pytest.mark.parametrize(
    ("expected", "reason"),
    [
        ({"pillow": "9.4.0"}, "Pillow 9.4.0 and loaded 9.5.0"),
        ({"torch": None}, "torch none and loaded 2.1.2.post104"),
        ({"jpeg": "ijg 9b"}, "the libjpeg ijg 9b and loaded ijg 9e (from /lib/libjpeg.so.9)"),
        (
            {"jpeg_bundled": "yes"},
            "the wheel's own libjpeg and loaded ijg 9e (from /lib/libjpeg.so.9)",
        ),
        ({"six": "1.17.0"}, "six 1.17.0 and loaded 1.16.0"),
        ({"idna": "3.7"}, "idna 3.7 and loaded none"),
    ],
)
def test_a_difference_is_a_mismatch(expected, reason):
    assert judge(expected, PROOF) == ("mismatch", f"asked for {reason}")
