"""What a matrix asks for and a run would pass over."""

import pytest

from harness.commands.run.omissions import left_out
from harness.experiment.locks import Locked
from harness.matrix.accept import Accepted, unmatched
from harness.matrix.load import load
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import parts_of

OLD = "py3.11-notorch-pillow8.0.0-bundled"


@pytest.fixture
def written(project):
    project.matrix("axes: {pillow: [pillow==12.1.1, pillow==8.0.0]}")
    return load(project.folder / "matrix.yaml")


def without_wheel(matrix):
    return Lock({}, {parts_of(matrix.cells[1], ())["pillow"]: "no wheel"})


@pytest.mark.parametrize(("globs", "counts"), [([], True), (["*8.0*"], True), (["*12*"], False)])
def test_a_cell_with_no_wheel_counts_if_it_was_chosen(written, globs, counts):
    lock = without_wheel(written)
    found = left_out(written, Locked(lock.narrow(written), lock), globs)
    assert found == ({OLD: "no wheel"} if counts else {})


def test_in_an_upgrade_it_counts_if_the_former_lock_had_it(written):
    lock = without_wheel(written)
    assert left_out(written, Locked(lock.narrow(written), lock, Lock()), []) == {OLD: "no wheel"}
    assert left_out(written, Locked(lock.narrow(written), lock, lock), []) == {}


@pytest.mark.parametrize(("pythons", "count"), [("[3.8, 3.11]", 0), ("[3.8]", 1)])
def test_an_impossible_combination_counts_if_no_other_cell_has_its_value(project, pythons, count):
    project.matrix(f"axes: {{python: {pythons}, pillow: [pillow==10.0.0, pillow==12.1.1]}}")
    matrix = load(project.folder / "matrix.yaml")
    assert len(matrix.impossible) == 1
    assert len(left_out(matrix, Locked(matrix, Lock()), [])) == count


def test_an_exclude_that_matches_nothing_gets_a_warning(project):
    axes = "axes: {pillow: [pillow==12.1.1, pillow==12.0.0]}\n"
    project.matrix(axes + "exclude:\n- {pillow: pillow==12.0.0}\n- {pillow: pillow==12.0.1}")
    (line,) = project.run("list").stderr.splitlines()
    assert line.startswith("warning: matrix.yaml:4: this `exclude` entry matches no combination")


def test_an_accept_that_matches_nothing_gets_a_warning():
    entries = [Accepted("*-b", "script"), Accepted("*-c"), Accepted(case="script/frist")]
    cell, case = unmatched(entries, ["x-a", "x-b"], ["script/first"])
    assert "'*-c' matches no cell" in cell
    assert "Did you mean 'script/first'?" in case
