"""`axes.packages`: each package is an axis of the matrix that names it."""

import pytest

from harness.analysis.successors import successors
from harness.analysis.timing.effects import AxisChange, matched_cells
from harness.errors import InputError
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.packages.lock.parts import Part, parts_of
from harness.results.plan import PlannedCell
from harness.search.axes import CellsBetween

PLAIN = "py3.11-notorch-pillow.latest-bundled"


@pytest.fixture
def read(project):
    return lambda text: load(project.write("matrix.yaml", text))


def endings(matrix):
    return [cell.id.removeprefix(PLAIN) for cell in matrix.cells]


def planned(cells):
    return [PlannedCell(cell.id, cell.axes) for cell in cells]


def test_each_package_is_an_axis_and_a_key(read):
    matrix = read("axes: {packages: {NumPy: [1.26.4, latest], OpenCV_Python: [none, '>=4,<5']}}")
    assert [(c.axes["numpy"], c.axes["opencv-python"]) for c in matrix.cells] == [
        ("1.26.4", "none"),
        ("1.26.4", ">=4,<5"),
        ("latest", "none"),
        ("latest", ">=4,<5"),
    ]
    assert endings(matrix)[0] == "-numpy1.26.4-noopencv-python"
    assert endings(matrix)[3] == "-numpy.latest-opencv-python.ge4.lt5"


def test_last_n_gives_n_cells(read):
    matrix = read("axes: {packages: {six: 'last:3'}}")
    assert [cell.axes["six"] for cell in matrix.cells] == ["latest-2", "latest-1", "latest"]


def test_a_release_keeps_its_digits_and_two_spellings_are_one(read):
    matrix = read(
        "axes: {packages: {pytz: [2024.10, pytz==2024.1, 2024.1.0]}}\n"
        "baseline: {packages: {pytz: 2024.1.0}}"
    )
    assert [cell.axes["pytz"] for cell in matrix.cells] == ["2024.10", "2024.1"]
    assert matrix.baseline.axes["pytz"] == "2024.1"


def test_a_package_under_include_changes_no_other_id(read):
    matrix = read("axes: {}\ninclude: {packages: {numpy: 2.2.6}}\nbaseline: {numpy: default}")
    assert endings(matrix) == ["", "-numpy2.2.6"]
    assert matrix.baseline.axes["numpy"] == "default"
    assert "numpy" not in read("axes: {}").cells[0].axes


def test_include_takes_the_first_value_and_exclude_drops(read):
    matrix = read("""
        axes: {packages: {six: [1.15.0, 1.16.0], idna: ['3.7', none]}}
        exclude: {packages: {six: 1.16.0, idna: none}}
        include: {packages: {idna: '3.8'}}
    """)
    assert endings(matrix) == [
        "-idna3.7-six1.15.0",
        "-noidna-six1.15.0",
        "-idna3.7-six1.16.0",
        "-idna3.8-six1.15.0",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("axes: {packages: [numpy]}", "mapping from names to versions"),
        ("axes: {packages: {torchvision: 0.21.0}}", "the key `torch`"),
        ("axes: {packages: {Pillow-SIMD: latest}}", "the key `pillow`"),
        ("axes: {packages: {'a b': 1}}", "not the name of a package"),
        ("axes: {packages: {numpy: []}}", "has no value"),
        ("axes: {packages: {numpy: newest}}", "not a version of numpy"),
        ("axes: {packages: {a_b: 1, A-B: 2}}", "given twice"),
        ("axes: {packages: {numpy: 2}}\nexclude: {packages: {numpi: 2}}", "Did you mean 'numpy'"),
        ("axes: {packages: {six: [1, 2]}}\nbaseline: {python: 3.11}", "They differ in six"),
        ("include: {image: debian, packages: {six: 1}}", "taken as it is"),
    ],
)
def test_mistakes(read, text, message):
    with pytest.raises(InputError, match=rf"(?s)matrix.yaml:\d+: .*{message}"):
        read(text)


def test_a_cell_without_numpy_cannot_exist(read):
    matrix = read("axes: {packages: {numpy: [none, latest]}}")
    assert endings(matrix) == ["-numpy.latest"]
    assert "every cell has NumPy" in next(iter(matrix.impossible.values()))


def test_an_axis_replaces_the_requirement_of_every_cell_and_keeps_its_extras():
    common = ["requests[socks]<2", "six>=1", "tqdm"]
    part = parts_of(Cell.of({"requests": "2.31.0", "six": "none"}), common)["packages"]
    assert part.requirements == ("requests==2.31.0", "requests[socks]", "tqdm")
    assert part.options.absent == ["six"]


def test_each_value_has_its_own_key_in_a_lock():
    values = ("latest", "latest-1", "none", ">=1,<2", "1.16.0")
    parts = [parts_of(Cell.of({"six": value}), ["tqdm"])["packages"] for value in values]
    assert len(set(map(str, parts))) == len(values)
    assert [Part.parse(str(part)) for part in parts] == parts


def test_effects_pair_the_cells_that_differ_in_one_package(read):
    cells = read("axes: {packages: {six: [1, 2], idna: [none, 3]}}").cells
    pairs = matched_cells(planned(cells), cells[0].id)
    assert {change: len(own) for change, own in pairs.items()} == {
        AxisChange("six", "2", "1"): 2,
        AxisChange("idna", "3", "none"): 2,
    }


def test_a_later_run_with_another_release_continues_the_cell(read):
    before, after = (read(f"axes: {{packages: {{six: {n}}}}}").cells for n in (1, 2))
    assert successors(planned(before), planned(after)) == {after[0].id: before[0].id}


def test_explain_moves_one_package_at_a_time():
    between = CellsBetween(Cell.of({"six": "1"}), Cell.of({"six": "2", "idna": "none"}))
    assert between.axes == ["idna", "six"]
    assert between.cell({"idna"}) == Cell.of({"six": "1", "idna": "none"})
