"""Where a loader's data is mounted, which cell it gets, and what its failures tell the user."""

from pathlib import Path

import pytest

from harness.commands.loader_cells import choose_cells
from harness.commands.tune.failures import loader_error
from harness.data.whole import locate
from harness.errors import InputError
from harness.suites import Data, loader_case
from harness.suites.references import Reference


@pytest.mark.parametrize(
    ("text", "folder", "seen"),
    [
        ("set [1]", "set [1]", "/cell"),
        ("set [1]/a-0.tar", "set [1]", "/cell/a-0.tar"),
        ("tars/a-{0..1}.tar", "tars", "/cell/a-{0..1}.tar"),
        ("t*/a-0.tar", "", "/cell/t*/a-0.tar"),
    ],
)
def test_the_data_keeps_its_pattern_under_the_mounted_folder(tmp_path, text, folder, seen):
    for name in ("set [1]", "tars"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a-0.tar").touch()
    (found,) = locate(Data((text,), tmp_path))
    assert (found.folder, found.under("/cell")) == (tmp_path / folder, seen)


@pytest.mark.parametrize(("text", "cause"), [("nothing", "no data"), ("pipe:cat a", "no network")])
def test_data_that_a_cell_cannot_read_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        locate(Data((text,), tmp_path))


def test_a_loader_is_other_work_after_an_edit_of_a_neighbour_or_with_other_data(tmp_path):
    (tmp_path / "data.py").write_text("import helper")
    loader, seen = Reference(tmp_path / "data.py", "make"), set()
    for text, data in (("A = 1", None), ("A = 2", None), ("A = 2", Data(("images",)))):
        (tmp_path / "helper.py").write_text(text)
        seen.add(loader_case(loader, data).fingerprint)
    assert len(seen) == 3


def test_the_default_cell_gets_known_packages_and_guesses_no_other_name(tmp_path):
    (tmp_path / "data.py").write_text("import helper, timm, unheard_of\ndef f():\n  import cv2.x")
    (tmp_path / "helper.py").write_text("from yaml import safe_load")
    (tmp_path / "timm.py").write_text("")
    matrix = choose_cells(None, tmp_path / "data.py").matrix
    assert matrix.packages == ("opencv-python-headless", "pyyaml")
    assert matrix.cells == (matrix.baseline,)
    assert not any(matrix.baseline.process_variables.values())


@pytest.mark.parametrize(
    ("event", "said"),
    [
        (
            {"reason": "...", "module": "decord"},
            "imports decord, which base does not have.\nAdd it.",
        ),
        ({"reason": "FileNotFoundError: /data"}, "--engine local"),
        ({"reason": "AssertionError: Torch not compiled with CUDA enabled"}, "no GPU"),
        (
            {"reason": "KeyError: 1", "details": '  File "/tmp/c/data.py", line 7, in f\n    a[1]'},
            "at line 7: KeyError: 1\nIts traceback ends with:\n  File",
        ),
    ],
)
def test_a_failure_has_a_next_step(event, said):
    loader = Reference(Path("data.py"), "make")
    assert said in str(loader_error(loader, {"cell": "base", **event}, "Add it.", "docker"))
