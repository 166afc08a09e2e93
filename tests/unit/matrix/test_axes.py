import pytest

from harness.errors import InputError
from harness.matrix.axes import normalize


@pytest.mark.parametrize(
    ("axis", "text", "expected"),
    [
        ("python", "3.10", "3.10"),
        ("torch", "2.6", "2.6.0"),
        ("torch", "None", "none"),
        ("pillow", "Pillow == 12.1", "pillow==12.1.0"),
        ("pillow", "9.5.0", "pillow==9.5.0"),
        ("pillow", "pillow", "pillow==latest"),
        ("pillow", "Pillow_SIMD==9.0.0.post1", "pillow-simd==9.0.0.post1"),
        ("jpeg", "libjpeg-turbo==2.1.5.1", "libjpeg-turbo==2.1.5.1"),
        ("jpeg", "jpeg==9b", "ijg==9b"),
        ("jpeg", "9e", "ijg==9e"),
        ("jpeg", "Bundled", "bundled"),
        ("simd", "SSE4", "sse4"),
    ],
)
def test_a_value_has_one_spelling(axis, text, expected):
    assert normalize(axis, text) == expected
    assert normalize(axis, expected) == expected


@pytest.mark.parametrize(
    ("axis", "text", "advice"),
    [
        ("python", "3.1", "3.8 or newer"),
        ("torch", "two", "2.13.0"),
        ("pillow", "pilow==9.5.0", "Did you mean 'pillow'"),
        ("pillow", "pillow=9.5.0", "pillow==12.1.1"),
        ("pillow", "9.0.0.post1", "pillow-simd==9.0.0.post1"),
        ("jpeg", "bundled==3", "bundled alone"),
        ("simd", "avx", "Did you mean 'avx2'"),
        ("env", "two words", "letters, digits"),
    ],
)
def test_a_wrong_value_gets_its_cure(axis, text, advice):
    with pytest.raises(InputError, match=advice):
        normalize(axis, text)
