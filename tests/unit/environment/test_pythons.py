"""The one choice of a Python."""

import pytest

from harness.environment.pythons import choose_python
from harness.environment.readers import read_requirements
from harness.errors import InputError
from harness.matrix.load import load


def marked(marker, count=3):
    return "".join(f"p{number}==1 ; {marker}\n" for number in range(count))


POETRY = marked('python_version >= "3.12" and python_version < "4.0"')


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({"r.txt": "six"}, "3.11"),
        ({"r.txt": POETRY}, "3.12"),
        ({"r.txt": f"{POETRY}six"}, "3.12"),
        ({"r.txt": POETRY, ".python-version": "3.11"}, "3.12"),
        ({"r.txt": POETRY, ".python-version": "# not 3.14\n3.13.1"}, "3.13"),
        ({"r.txt": marked('python_full_version >= "3.9.2" and python_version < "3.10"')}, "3.9"),
        ({"r.txt": marked('python_version < "3.11"') + "six"}, "3.11"),
        ({"r.txt": "a\nb\nsetuptools ; python_version >= '3.12'"}, "3.11"),
        ({"r.txt": "# uv pip compile --python-version 3.9\nsix", ".python-version": "3.13"}, "3.9"),
        ({"r.txt": "-e .\nsix", "pyproject.toml": "[project]\nrequires-python='>=3.13'"}, "3.13"),
    ],
)
def test_a_cell_without_a_python_gets_one_that_its_file_is_for(project, files, python):
    for name, text in files.items():
        project.write(name, text)
    (cell,) = load(project.write("matrix.yaml", "include: {requirements: r.txt}")).cells
    assert cell.python == python


def test_a_python_to_which_no_line_applies_gives_no_cell(project):
    project.write("r.txt", POETRY)
    cells = "[{requirements: r.txt, python: 3.11}, {requirements: r.txt}]"
    matrix = load(project.write("matrix.yaml", f"include: {cells}\nbaseline: {{python: 3.12}}"))
    assert [cell.python for cell in matrix.cells] == ["3.12"]
    (reason,) = matrix.impossible.values()
    assert "no line of r.txt applies to Python 3.11" in reason


def test_obstacles_decide_only_among_the_pythons_that_every_file_is_for(project):
    files = [read_requirements(project.write(*file)) for file in (("a", "six"), ("b", POETRY))]
    asked = []
    choice = choose_python(files, lambda python: [python == "3.12"], is_solvable=asked.append)
    assert (choice.python, asked) == ("3.13", ["3.13", "3.14"])
    assert choose_python(files, is_solvable=lambda python: python == "3.14").python == "3.14"
    files[0] = read_requirements(project.write("a", marked("python_version < '3.10'")))
    with pytest.raises(InputError, match="No Python"):
        choose_python(files)
