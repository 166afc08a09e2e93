"""Users' scripts in two real cells, on each engine. The cell `b` has the variable B set."""

import dataclasses

import pytest
from support import row

pytestmark = pytest.mark.engine

PRELUDE = "import os, sys, time\nB = 'B' in os.environ\n"
SCRIPTS = {
    "image": """
from PIL import Image
def run():
    return Image.new("RGB", (8, 8), (10, 10, 17 if B else 10))
""",
    "floats": """
import numpy
def run():
    return {"label": 1, "pixels": [numpy.full((2, 2), 0.6 if B else 0.5)]}
""",
    "shape": "import numpy\ndef run():\n    return numpy.zeros((2, 3 if B else 2))",
    "value": "def run():\n    return B",
    "object": "class Box:\n    pass\ndef run():\n    print('noise' * 99)\n    return Box(), {3, 1}",
    "sleeps": "def run():\n    time.sleep(0.002)",
    "prints": "print(__name__, B)",
    "own path": "print(os.path.abspath(__file__))",
    "needs argument": "def run(x):\n    pass\nif not B:\n    run.__defaults__ = (1,)",
    "neighbours": """
import helper
print(helper.WORD, open("note.txt").read())
open("note.txt", "w").write("changed")
""",
    "memory": "def run():\n    return len(b'x' * ((40 if B else 1) << 20))",
    "late import": "len(b'x' * ((40 if B else 1) << 20))\nimport json",
    "buffer": "import io\ndef run():\n    return io.BytesIO(b'%d' % B)",
    "generator": "def run():\n    return (B for _ in iter(int, 1))",
    "getdata": """
from PIL import Image
def run():
    return Image.new("L", (8, 8), 3 * B).im
""",
    "linked": "print(open('link.txt').read(), os.listdir('linked'))",
    "exits in run": "def run():\n    sys.exit(int(B))\nrun()",
    "warns": """
import warnings
def run():
    with warnings.catch_warnings(record=True) as caught:
        B and warnings.warn("old", DeprecationWarning)
    assert not caught, "it warned"
""",
    "warns and exits": "import warnings\nwarnings.warn('old')\nsys.exit(int(B))",
    "raises": "if B:\n    raise OSError('broken data stream')",
    "exits": "sys.exit(7 * B)",
    "raises in run": "def run():\n    return 1 / (not B)",
    "crashes": "import ctypes\ndef run():\n    B and ctypes.string_at(0)",
    "hangs": "def run():\n    while B:\n        print('x' * 1000)",
}


@pytest.fixture(scope="module", params=[pytest.param("docker", marks=pytest.mark.docker), "local"])
def scripts(request, new_project):
    project = dataclasses.replace(new_project(), engine=request.param)
    names = [f"my, folder: é/{name}.py" for name in SCRIPTS]
    for name, text in zip(names, SCRIPTS.values(), strict=True):
        project.write(name, PRELUDE + text)
    project.write("my, folder: é/helper.py", "WORD = 'imported'")
    project.write("my, folder: é/note.txt", "read")
    far = project.write("elsewhere/far.txt", "far")
    (project.folder / "my, folder: é/link.txt").symlink_to(far)
    (project.folder / "my, folder: é/linked").symlink_to("../elsewhere")
    axes = "{pillow: pillow==13.0.0, env: {a: {}, b: {B: 1}}}"
    project.matrix(f"axes: {axes}\nsuites: []\nscripts: {names}")
    return project


@pytest.fixture(scope="module")
def result(scripts):
    run = scripts.json("run", "--quick", "--timeout", "5s", status=1)
    assert run["engine"] == scripts.engine
    return lambda name, cell="-b": row(run, cell, f"script/{name}")


def test_images_and_arrays_are_compared_as_pixels(result):
    assert (result("image")["max_abs_diff"], result("image")["output_changed"]) == (7, True)
    assert result("floats")["max_abs_diff"] == pytest.approx(25.5)
    assert result("getdata")["max_abs_diff"] == 3
    assert result("shape")["output_note"] == "the shape 2x2 became 2x3"


def test_the_rest_is_compared_by_value(result):
    for name in ("value", "buffer", "generator"):
        assert result(name)["output_changed"] is True
    assert result("object")["output_changed"] is False


def test_a_script_with_no_run_is_main_untimed_and_prints_its_output(result):
    printed = result("prints")
    assert (printed["output"], printed["output_changed"]) == ("__main__ True\n", True)
    assert printed["seconds"] is printed["ratio"] is None
    assert result("own path")["output_changed"] is False


def test_files_beside_it_can_be_read_and_imported_but_not_harmed(scripts, result):
    assert result("neighbours")["output"] == "imported read\n"
    assert (scripts.folder / "my, folder: é/note.txt").read_text() == "read"
    assert result("linked")["output"] == "far ['far.txt']\n"


def test_a_script_that_waits_is_judged_by_the_wall_clock(result):
    assert result("sleeps")["clock"] == "wall"
    assert result("value")["clock"] == "cpu"


def test_peak_memory_is_above_the_level_after_imports(result):
    assert 38 < result("memory")["peak_bytes"] / 2**20 < 44
    assert 38 < result("late import")["peak_bytes"] / 2**20 < 44
    assert result("memory", "-a")["peak_bytes"] / 2**20 < 4


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("raises", "OSError: broken data stream"),
        ("needs argument", "run() cannot be called with no arguments: missing a required"),
        ("exits", "exited with status 7"),
        ("exits in run", "SystemExit: 1"),
        ("warns", "AssertionError: it warned"),
        ("raises in run", "ZeroDivisionError: division by zero"),
        ("crashes", "crashed: killed by SIGSEGV"),
        ("hangs", "hung: no answer in 5 s"),
    ],
)
def test_a_fault_belongs_to_one_case_in_one_cell(result, name, reason):
    assert result(name)["status"] == "failed"
    assert result(name)["reason"].startswith(reason)
    assert result(name, "-a")["status"] == "ok"


def test_a_warning_is_no_part_of_the_reason(result):
    assert result("warns and exits")["reason"] == "exited with status 1"
