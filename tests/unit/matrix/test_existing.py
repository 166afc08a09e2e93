"""An environment that is already there, as the matrix and the options name it."""

import pytest

from harness.analysis.document.commands import commands
from harness.commands.loader_cells import choose_cells
from harness.errors import InputError
from harness.experiment.builder import planned_cell
from harness.experiment.locks import lock_matrix
from harness.matrix.cells import PINNED_MALLOC, Cell
from harness.matrix.load import load
from harness.packages.cache import Cache
from harness.packages.lock.cell_files import AsIsFiles
from harness.progress import Progress


@pytest.fixture
def matrix_of(tmp_path):
    def read(text):
        (tmp_path / "matrix.yaml").write_text(text)
        return load(tmp_path / "matrix.yaml")

    return read


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (".venv", "environment-venv"),
        ("./.venv/", "environment-venv"),
        (".venv/bin/python", "environment-venv"),
        ("envs/old", "environment-envs.old"),
        ("/home/someone/project/.venv/bin/python3.11", "environment-venv"),
        ("~/miniforge3/envs/train", "environment-train"),
        ("../other/venv", "environment-venv"),
        ("/usr/bin/python3", "environment-python3"),
        ("python3", "environment-python3"),
    ],
)
def test_its_id_has_no_folder_of_the_machine(matrix_of, written, name):
    assert [cell.id for cell in matrix_of(f"include: [{{environment: {written}}}]").cells] == [name]


def test_it_keeps_its_own_malloc_beside_a_built_cell(matrix_of):
    matrix = matrix_of(
        "axes: {pillow: pillow==13.0.0}\n"
        "include: [{environment: .venv}, {environment: .venv, env: {one: {OMP_NUM_THREADS: 1}}}]\n"
        "baseline: {environment: .venv/, env: default}"
    )
    built, own, other = matrix.cells
    assert matrix.baseline == own
    assert built.process_variables == PINNED_MALLOC
    assert own.process_variables == {}
    assert other.process_variables == {"OMP_NUM_THREADS": "1"}
    assert (own.axes["environment"], own.axes["pillow"]) == (".venv", "as-is")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("include: [{environment: .venv, torch: 2.6.0}]", "its torch cannot be chosen"),
        ("include: [{environment: .venv, jpeg: bundled}]", "its jpeg cannot be chosen"),
        ("include: [{environment: .venv, image: debian}]", "its image cannot be chosen"),
        ("include: [{environment: .venv, requirements: r.txt}]", "requirements cannot be chosen"),
        ("include: [{environment: }]", "names nothing"),
        ("include: [{environment: ''}]", "has no path|names nothing|is empty"),
        ("include: [{environment: /a/venv}, {environment: /b/venv}]", "would have the id"),
        ("include: [{environment: gone, pillow: pillow==13.0.0}]", "neither a program nor"),
        ("axes: {environment: [.venv]}", "is no axis"),
    ],
)
def test_a_mistake_names_its_line(matrix_of, text, message):
    with pytest.raises(InputError, match=rf"matrix.yaml:1.*({message})"):
        matrix_of(text)


def test_it_is_locked_without_a_network_and_writes_no_lock(matrix_of, tmp_path):
    matrix = matrix_of("include: [{environment: .venv}]")
    lock_matrix(matrix, Cache(tmp_path / "cache"), Progress()).save_if_needed()
    assert not matrix.lock_path.exists()


def test_the_advice_installs_nothing_in_it(matrix_of):
    (own,) = matrix_of("include: [{environment: .venv}]").cells
    before, after = (planned_cell(cell, AsIsFiles()) for cell in (Cell.of({}), own))
    unset = [f"unset {name}" for name in PINNED_MALLOC]
    assert commands(before, after) == ["# Train in .venv, as it is.", *unset]
    assert f"imgmatrix export {before.id}" in commands(after, before)


def test_the_option_takes_a_version_or_a_path(tmp_path):
    assert choose_cells(None, None, python="3.12").matrix.baseline.python == "3.12"
    with pytest.raises(InputError, match=r"needs Python 3\.11 or newer"):
        choose_cells(None, None, python="3.9")
    with pytest.raises(InputError, match="neither a program nor the folder of an environment"):
        choose_cells(None, None, python=str(tmp_path))
    with pytest.raises(InputError, match="--requirements cannot be installed in it"):
        choose_cells(None, None, tmp_path / "requirements.txt", ".venv")
