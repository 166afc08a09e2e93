import pytest

from harness.errors import InputError
from harness.matrix.axes import AXES, normalize, tied_axes
from harness.matrix.cells import Cell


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


WHEEL = Cell.of({"pillow": "pillow==9.5.0"})
FORK = Cell.of({"pillow": "pillow-simd==9.5.0.post2", "jpeg": "ijg==9e", "simd": "sse4"})
MIXED = FORK.with_values({"jpeg_headers": "ijg==9b"})


@pytest.mark.parametrize("axis", AXES.values(), ids=AXES)
def test_the_examples_of_an_axis_are_values(axis):
    assert tuple(map(axis.parse, axis.examples)) == axis.examples


@pytest.mark.parametrize(
    ("cell", "values", "ending"),
    [
        (WHEEL, {"jpeg": "ijg==9e"}, "pillow9.5.0-ijg9e"),
        (WHEEL, {"pillow": "pillow-simd==9.0.0"}, "simd9.0.0-avx2-turbo.latest"),
        (FORK, {"pillow": "pillow==9.5.0"}, "pillow9.5.0-ijg9e"),
        (FORK, {"jpeg": "ijg==9f"}, "simd9.5.0.post2-sse4-ijg9f"),
        (MIXED, {"jpeg": "ijg==9f"}, "simd9.5.0.post2-sse4-ijg9f-headers.ijg9b"),
    ],
)
def test_with_values_keeps_what_was_chosen_and_derives_the_rest(cell, values, ending):
    assert cell.with_values(values).id == f"py3.11-notorch-{ending}"


def test_with_values_keeps_what_is_not_an_axis():
    cell = Cell.of({"env": "a"}, {"N": "1"}, "debian").with_values({}, torchvision="0.16.2")
    other = cell.with_values({"torch": "2.1.2"})
    assert (other.variables, other.base_image) == ({"N": "1"}, "debian")
    assert other.id == "py3.11-torch2.1.2-vision0.16.2-pillow.latest-bundled-a"


def test_an_unknown_axis_is_an_error_with_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'pillow'"):
        WHEEL.with_values({"pilow": "pillow==9.0.0"})


def test_an_axis_is_tied_where_a_cell_has_no_choice_on_it():
    assert tied_axes(WHEEL.axes, MIXED.axes) == {"simd": "pillow", "jpeg_headers": "jpeg"}
    assert tied_axes(FORK.axes, FORK.axes) == {"jpeg_headers": "jpeg"}
    assert tied_axes(FORK.axes, MIXED.axes) == {}
