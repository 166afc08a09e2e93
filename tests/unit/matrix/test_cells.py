"""How a matrix file becomes cells, and how cells are selected."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from harness.errors import InputError
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.matrix.selection import one_cell, select_cells

DEFAULT = load(ROOT / "tests/cells/matrix.yaml")


@pytest.fixture
def read(project):
    return lambda text: load(project.write("matrix.yaml", text))


def ids(cells):
    return [cell.id for cell in cells]


def test_the_default_matrix_has_ten_cells_and_the_wheel_as_baseline():
    assert len(set(ids(DEFAULT.cells))) == 10
    assert DEFAULT.baseline.id == "py3.11-torch2.13.0-pillow13.0.0-bundled"
    assert "py3.11-torch2.1.2-simd12.1.1.post0-avx2-turbo2.1.4" in ids(DEFAULT.cells)


def test_an_axis_left_out_has_its_default(read):
    plain, fork = read("axes: {pillow: [pillow, pillow-simd]}").cells
    assert plain.id == "py3.11-notorch-pillow.latest-bundled"
    assert fork.axes == {
        "python": "3.11",
        "torch": "none",
        "pillow": "pillow-simd==latest",
        "jpeg": "libjpeg-turbo==latest",
        "jpeg_headers": "libjpeg-turbo==latest",
        "simd": "avx2",
        "env": "default",
    }


def test_python_3_10_stays_3_10(read):
    assert [cell.python for cell in read("axes: {python: [3.10, '3.10', 3.9]}").cells] == [
        "3.10",
        "3.9",
    ]


def test_simd_never_multiplies_plain_pillow(read):
    matrix = read("axes: {pillow: [pillow==9.5.0, pillow-simd==9.5.0.post2], simd: [avx2, sse4]}")
    assert [cell.simd for cell in matrix.cells] == ["none", "avx2", "sse4"]


def test_exclude_comes_before_include_and_repeats_are_dropped(read):
    matrix = read("""
        axes: {torch: [2.1.2, 2.6.0], pillow: [pillow==10.0.0, pillow==11.0.0]}
        exclude: [{torch: 2.6, pillow: Pillow}]
        include: [{torch: 2.6.0, pillow: pillow==11.0}, {pillow: pillow==11.0.0}]
    """)
    assert [(cell.torch, cell.pillow[8:]) for cell in matrix.cells] == [
        ("2.1.2", "10.0.0"),
        ("2.1.2", "11.0.0"),
        ("2.6.0", "11.0.0"),
    ]


def test_envs_differ_by_name_and_null_unsets(read):
    a, b, free = read(
        "axes: {env: {a: {X: 010}, b: {X: 010}, free: {MALLOC_TRIM_THRESHOLD_: null}}}"
    ).cells
    assert a.process_variables == b.process_variables
    assert a.process_variables["X"] == "010"
    assert a.process_variables["MALLOC_TRIM_THRESHOLD_"] == str(2**30)
    assert free.process_variables["MALLOC_TRIM_THRESHOLD_"] is None


def test_merges_and_scalars_for_lists(read):
    matrix = read("""
        axes: {pillow: pillow==10.0.0}
        include:
          - &old {pillow: pillow==9.5.0, python: 3.9}
          - {<<: *old, python: 3.8}
        threshold: 0.03
    """)
    assert ids(matrix.cells)[2] == "py3.8-notorch-pillow9.5.0-bundled"
    assert matrix.threshold == 0.03


def test_impossible_combinations_are_left_out_with_reasons(read):
    matrix = read("""
        axes:
          python: [3.8, 3.11]
          pillow: [pillow==12.1.1, pillow-simd==9.5.0.post2]
          jpeg: [bundled]
    """)
    assert ids(matrix.cells) == [matrix.baseline.id] == ["py3.11-notorch-pillow12.1.1-bundled"]
    assert set(matrix.impossible.values()) == {
        "pillow 12.1.1 needs Python 3.10 or newer",
        "Pillow-SIMD has no wheels, so it has no bundled libjpeg",
    }


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("axis: {}", 1, "Did you mean 'axes'"),
        ("axes:\n  python: [3.11]\n  pilow: [pillow]", 3, "Did you mean 'pillow'"),
        (
            "axes:\n  jpeg:\n    - bundled\n    - libjpeg-trubo==3",
            4,
            "Did you mean 'libjpeg-turbo'",
        ),
        ("axes:\n  torch: [none]\n  torch: [2.1.2]", 3, "given twice"),
        ("axes:\n  torch: []", 2, "has no value"),
        ("axes:\n\ttorch: [none]", 2, "no tab"),
        ("axes: {torch: [none}", 1, "not valid YAML"),
        ("axes:\xa0{}\nsuites: []", 1, "no-break space"),
        ("```yaml\naxes: {}\n```", 1, "Markdown fence"),
        ("- axes", 1, "must be a mapping"),
        ("", 1, "empty"),
        ("axes:\n  env: {A: 1}", 2, "mapping of variables"),
        ("axes:\n  env: {a: {'B=C': 1}}", 2, "not a valid environment variable"),
        ("axes: {env: {fast: {}}}\ninclude: [{env: fats}]", 2, "Did you mean 'fast'"),
        ("\nsuites: [transform]", 2, "Did you mean 'transforms'"),
        ("suites:\n  transforms: {thread: 1}", 2, "Did you mean 'threads'"),
        ("suites:\n  transforms: {sizes: [big]}", 2, "500to224"),
        ("threshold: 5", 1, "ambiguous"),
        ("threshold: nan%", 1, "not a threshold"),
        ("tolerance: -1", 1, "not a tolerance"),
        ("scripts: [missing.py]", 1, "no script"),
        ("packages: [Pillow_SIMD]", 1, "axis `pillow`"),
        ("packages: ['--index-url x']", 1, "not a requirement"),
        ("packages: [six; os_name ~= 'posix']", 1, "cannot be evaluated"),
        ("exclude: [{}]", 1, "matches every cell"),
        ("axes: {torch: [2.1.2, 2.6.0]}\nbaseline: {pillow: pillow}", 2, "differ in torch"),
        ("axes: {torch: [2.1.2, 2.6.0]}\nbaseline: {torch: 2.6.1}", 2, "Did you mean '2.6.0'"),
        ("axes: &a {<<: *a}", 1, "none inside the value that it refers to"),
    ],
)
def test_a_mistake_gives_file_line_and_cure(project, text, line, words):
    path = project.folder / "matrix.yaml"
    path.write_text(text)
    with pytest.raises(InputError) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert words in str(caught.value)


AXES = st.fixed_dictionaries(
    {
        "torch": st.sampled_from(["none", "2.1.2", "latest"]),
        "pillow": st.sampled_from(["pillow==9.0.0", "pillow-simd==9.0.0.post1"]),
        "jpeg": st.sampled_from(["bundled", "ijg==9e", "libjpeg-turbo==2.1.4"]),
        "simd": st.sampled_from(["avx2", "sse4"]),
        "env": st.sampled_from(["default", "avx2", "bundled", "headers.ijg9e"]),
    },
    optional={"jpeg_headers": st.sampled_from(["ijg==9e", "libjpeg-turbo==2.1.4"])},
)


@given(AXES, AXES)
def test_cells_with_one_id_are_one_cell(first, second):
    a, b = Cell.of(first), Cell.of(second)
    assert (a.id == b.id) == (a == b)


def test_choosing_cells_keeps_the_baseline():
    assert ids(select_cells(DEFAULT, ["*ijg*"])) == [
        DEFAULT.baseline.id,
        "py3.11-torch2.13.0-pillow12.1.1-ijg9e",
    ]
    with pytest.raises(InputError, match=r"try '\*ijg\*'"):
        select_cells(DEFAULT, ["ijg"])
    with pytest.raises(InputError, match="matches 4 cells"):
        one_cell(DEFAULT, "*simd*")
