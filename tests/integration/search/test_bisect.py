"""`bisect`, over real releases."""

import math
import shlex
import signal

import pytest
from pictures import JPEG
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]

REGRESSIONS = ROOT / "tests/regressions"
NUMPY = ("--with", "numpy==1.24.4")
# The tests that run on every change share these four wheels: 10.1.0, 10.2.0, 10.3.0 and 10.4.0.
FEW = ("bisect", "pillow", "--good", "10.1.0", "--bad", "10.4.0")


def changes(answer):
    return [(change["before"], change["after"]) for change in answer["changes"]]


def by_release(project, body):
    """A script in which `minor` is the second number of Pillow's version."""
    head = "import PIL\nminor = int(PIL.__version__.split('.')[1])\n"
    return "--script", project.write("the job.py", head + body).name


def search(project, package, good, bad, script, *more):
    ends = ("--good", good, "--bad", bad)
    return project.json("bisect", package, *ends, "--script", REGRESSIONS / script, *more)


def test_the_answer_can_be_pasted_and_its_command_repeats_it(project):
    body = "assert minor < 3, f'{PIL.__version__} in {PIL.__file__} at {object()}'"
    text = project.run(*FEW, *by_release(project, body)).stdout
    assert text.startswith("pillow 10.3.0 broke it. The release before it is 10.2.0.")
    assert "AssertionError: 10.3.0 in " in text
    assert "Pillow's libjpeg libjpeg-turbo 3.0.1 -> libjpeg-turbo 3.0.2" in text
    assert "probe" not in text

    again = project.json(*shlex.split(text.splitlines()[-1])[1:], engine=False)
    assert (again["outcome"], changes(again)) == ("found", [("10.2.0", "10.3.0")])
    assert again["resumed"] == 0
    assert {row["loaded"]["torch"] for row in again["tried"]} == {None}


def test_good_may_be_newer_and_one_level_in_one_pixel_counts(project):
    body = "from PIL import Image\ndef run():\n    return Image.new('L', (1, 1), int(minor > 1))"
    ends = ("--good", "10.4", "--bad", "10.1")
    answer = project.json("bisect", "Pillow", *ends, "--on", "output", *by_release(project, body))
    assert (answer["outcome"], changes(answer)) == ("found", [("10.1.0", "10.2.0")])
    assert answer["changes"][0]["max_abs_diff"] == 1


def test_another_error_is_not_the_one_sought(project):
    body = "assert minor != 2, 'something else'\nassert minor < 3, 'the fault'"
    answer = project.json(*FEW, *by_release(project, body))
    assert (answer["outcome"], changes(answer)) == ("range", [("10.1.0", "10.3.0")])
    assert answer["changes"][0]["untested"] == ["10.2.0"]


@pytest.mark.slow
def test_ends_that_agree_suggest_all_which_finds_the_regression_between(project):
    script = by_release(project, "assert minor != 2")
    answer = project.json(*FEW, *script)
    assert (answer["outcome"], answer["changes"], answer["environments"]) == ("no-change", [], 2)
    assert "--all" in answer["notes"][-1]
    answer = project.json(*FEW, *script, "--all")
    assert changes(answer) == [("10.1.0", "10.2.0"), ("10.2.0", "10.3.0")]


@pytest.mark.parametrize(
    ("on", "body"),
    [
        ("error", "assert os.urandom(1)[0] % 2"),
        pytest.param("output", "print(os.urandom(8))", marks=pytest.mark.slow),
    ],
)
def test_a_flaky_script_has_no_culprit(project, on, body):
    answer = project.json(*FEW, "--on", on, *by_release(project, f"import os\n{body}"))
    assert (answer["outcome"], answer["changes"]) == ("inconclusive", [])
    assert ("not repeatable" if on == "output" else "flaky") in answer["notes"][-1]


def test_memory_must_grow_by_5_mib(project):
    body = "kept = b'x' * ({1: 1, 2: 4, 3: 4, 4: 30}[minor] << 20)"
    answer = project.json(*FEW, "--on", "memory", "--all", *by_release(project, body))
    assert (answer["outcome"], changes(answer)) == ("found", [("10.3.0", "10.4.0")])


def test_a_slowdown_is_found_with_its_ratio(project):
    body = "def run():\n    sum(range(60_000 if minor > 2 else 20_000))"
    answer = project.json(*FEW, "--on", "time", *by_release(project, body))
    assert (answer["outcome"], changes(answer)) == ("found", [("10.2.0", "10.3.0")])
    assert answer["changes"][0]["verdict"] == "slower"
    assert 2 < answer["changes"][0]["ratio"] < 4.5


@pytest.mark.slow
def test_an_interrupted_search_resumes_unless_the_script_was_edited(project):
    def interrupt(script):
        process = project.start(*FEW, *script)
        next(line for line in process.stderr if line.startswith("Running 10.2.0"))
        process.send_signal(signal.SIGINT)
        assert "same command to resume" in process.communicate()[1]
        assert process.returncode == 130

    interrupt(by_release(project, "assert minor < 2"))
    edited = project.json(*FEW, *by_release(project, "assert minor < 4"))
    assert (edited["resumed"], changes(edited)) == (0, [("10.3.0", "10.4.0")])
    resumed = project.json(*FEW, *by_release(project, "assert minor < 2"))
    assert resumed["resumed"] >= 1
    assert changes(resumed) == [("10.1.0", "10.2.0")]


@pytest.mark.slow
@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_interrupted_search_resumes_only_on_the_same_images(project, is_replaced):
    photo = project.folder / "photos/a.jpg"
    photo.parent.mkdir()
    photo.write_bytes(JPEG)
    command = (*FEW, "--all", "--case", "transforms/decode-pil/data", "--data", "photos")
    process = project.start(*command)
    next(line for line in process.stderr if line.startswith("Confirming"))
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    if is_replaced:
        photo.write_bytes(JPEG + b"other bytes")
    assert (project.json(*command)["resumed"] == 0) == is_replaced


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pillow --good 10.1.0 --bad 10.4.0", "--script FILE or --case ID"),
        ("pillow --good 10.1.0 --bad 10.4.0 --script jbo.py", "Did you mean 'job.py'"),
        ("pillow --good 10.1.0 --bad 10.4.0 --case transforms", "one is needed"),
        ("pillow --good 10.1.0 --bad 10.4.0 --script job.py --on time", "defines no run()"),
        (
            "pillow --good 10.1.0 --bad 10.4.0 --script job.py --with pillow==9.0.0",
            "pins what the search",
        ),
        ("pillow --good 10.1.0 --bad 10.9.0 --script job.py", "nearest versions are 10.3.0"),
        ("pillow --good 10.1 --bad 10.1.0 --script job.py", "two different releases"),
        ("pillow --good 7.0.0 --bad 8.0.0 --script job.py --python 3.11", "no wheel for Python"),
        ("pillow==9 --good 1 --bad 2 --script job.py", "not the name of a package"),
    ],
)
def test_bad_input_says_what_to_do(project, arguments, message):
    project.write("job.py", "print(1)")
    assert message in project.json("bisect", *arguments.split(), status=2)["error"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "on", "good", "bad", "more", "change"),
    [
        ("antialias_removed.py", "error", "6.2.1", "10.4.0", (), ("9.5.0", "10.0.0")),
        ("numpy_dtype_arg.py", "error", "7.0.0", "8.3.0", NUMPY, ("8.2.0", "8.3.0")),
        ("numpy_dtype_arg.py", "error", "9.0.0", "8.3.0", NUMPY, ("8.3.0", "8.3.1")),
        ("numpy_memory_growth.py", "error", "8.0.0", "8.4.0", NUMPY, ("8.2.0", "8.3.0")),
        ("numpy_memory_growth.py", "error", "9.0.1", "8.3.0", NUMPY, ("8.4.0", "9.0.0")),
        ("jpeg_decode_turbo.py", "output", "6.2.1", "10.4.0", (), ("8.4.0", "9.0.0")),
        ("thumbnail_draft_slow.py", "time", "8.0.0", "9.2.0", (), ("9.1.1", "9.2.0")),
        ("thumbnail_draft_slow.py", "time", "9.5.0", "9.2.0", (), ("9.2.0", "9.3.0")),
        ("jpeg_decode_turbo_speedup.py", "time", "6.2.1", "10.4.0", (), ("8.4.0", "9.0.0")),
    ],
)
def test_real_regressions(project, script, on, good, bad, more, change):
    answer = search(project, "pillow", good, bad, script, "--on", on, "--python", "3.8", *more)
    assert (answer["outcome"], changes(answer)) == ("found", [change])
    assert answer["environments"] <= math.ceil(math.log2(answer["releases"])) + 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "on", "ends", "firsts"),
    [
        ("pillow_version_removed.py", "error", ("6.2.1", "10.4.0"), "7.0.0 7.1.0 9.0.0"),
        ("thumbnail_draft_pixels.py", "output", ("6.2.1", "10.4.0"), "7.0.0 9.0.0 9.2.0 9.3.0"),
        ("exif_gps_zero_division.py", "error", ("10.3.0", "11.2.1"), "11.0.0 11.1.0"),
    ],
)
def test_real_regressions_that_were_fixed(project, script, on, ends, firsts):
    answer = search(project, "pillow", *ends, script, "--on", on, "--all")
    assert answer["outcome"] == "found"
    assert [after for _, after in changes(answer)] == firsts.split()


@pytest.mark.slow
def test_an_end_with_no_wheel_is_stepped_around_and_never_called_unchanged(project):
    python = ("--python", "3.8")
    answer = search(project, "pillow", "9.4.0", "11.0.0", "antialias_removed.py", *python)
    assert (answer["outcome"], changes(answer)) == ("found", [("9.5.0", "10.0.0")])
    # 6.2.2 fails too, but with another error.
    for good in ("10.3.0", "6.2.2"):
        answer = search(project, "pillow", good, "11.0.0", "exif_gps_zero_division.py", *python)
        assert answer["outcome"] == "inconclusive"
        assert "11.0.0 has no wheel for Python 3.8" in answer["notes"][0]


@pytest.mark.slow
def test_any_package_of_pypi(project):
    script = project.write("alias.py", "import numpy\nnumpy.float")
    answer = search(project, "numpy", "1.23.4", "1.24.1", script)
    assert (answer["outcome"], changes(answer)) == ("found", [("1.23.5", "1.24.0")])
    assert all(row["loaded"]["numpy"] == row["version"] for row in answer["tried"])


@pytest.mark.slow
def test_with_adds_torch(project):
    script = project.write("job.py", "import torch\nfrom PIL.Image import ANTIALIAS")
    answer = search(project, "pillow", "9.5.0", "10.0.0", script, "--with", "torch==2.1.2")
    assert (answer["outcome"], changes(answer)) == ("found", [("9.5.0", "10.0.0")])
    assert {row["loaded"]["torch"] for row in answer["tried"]} == {"2.1.2"}


@pytest.mark.slow
def test_a_suite_case_from_a_cell_of_the_matrix(project):
    project.matrix("axes: {python: [3.8], pillow: [pillow==9.0.0]}\nsuites: [transforms]")
    ends = ("--good", "8.3.2", "--bad", "9.0.1")
    case = ("--case", "transforms/decode-pil/500", "--cell", "*")
    answer = project.json("bisect", "pillow", *ends, "--on", "output", *case)
    assert (answer["python"], changes(answer)) == ("3.8", [("8.4.0", "9.0.0")])
    assert answer["changes"][0]["max_abs_diff"] > 0


@pytest.mark.slow
def test_libjpeg_turbo_is_compiled_in(project):
    """Release 2.1.0 changed how the blocks of a progressive JPEG that is cut short are smoothed."""
    script = project.write(
        "cut.py",
        """
        import io
        from PIL import Image, ImageFile

        ImageFile.LOAD_TRUNCATED_IMAGES = True

        def run():
            whole = io.BytesIO()
            Image.radial_gradient("L").save(whole, "JPEG", progressive=True)
            scans = whole.getvalue().split(b"\\xff\\xda")
            return Image.open(io.BytesIO(b"\\xff\\xda".join(scans[:2]) + b"\\xff\\xd9")).copy()
        """,
    )
    more = ("--on", "output", "--with", "pillow==12.1.1")
    answer = search(project, "libjpeg-turbo", "2.0.3", "2.1.4", script, *more)
    assert (answer["outcome"], changes(answer)) == ("found", [("2.0.5", "2.1.0")])
    assert len(answer["tried"]) > 2
    for row in answer["tried"]:
        assert row["loaded"]["jpeg"] == f"libjpeg-turbo {row['version']}"


@pytest.mark.slow
def test_pillow_simd_is_compiled(project):
    answer = search(project, "pillow-simd", "9.5.0.post2", "10.0.1.post0", "antialias_removed.py")
    assert (answer["outcome"], changes(answer)) == ("found", [("9.5.0.post2", "10.0.1.post0")])
    assert {row["loaded"]["simd"] for row in answer["tried"]} == {"avx2"}


@pytest.mark.slow
def test_torchvision_comes_from_pypi_which_has_every_release(project):
    script = project.write(
        "resize.py",
        """
        import torch
        from torchvision import transforms

        def run():
            return transforms.Resize(24)(torch.arange(3 * 96 * 96.0).reshape(3, 96, 96).sin())
        """,
    )
    more = ("--on", "output", "--engine", "local")
    answer = search(project, "torchvision", "0.16.2", "0.17.0", script, *more)
    assert (answer["outcome"], changes(answer)) == ("found", [("0.16.2", "0.17.0")])
    assert {"name": "torch", "before": "2.1.2", "after": "2.2.0"} in answer["changes"][0]["moved"]


def test_a_good_end_that_fails_otherwise_is_pointed_out(project):
    body = "assert minor > 2, 'something else'\nassert minor < 3, 'the fault'"
    answer = project.json(*FEW, *by_release(project, body))
    assert changes(answer) == [("10.2.0", "10.3.0")]
    assert "10.2.0 fails too" in answer["notes"][0]


@pytest.mark.slow
def test_torch_is_added_for_a_script_that_imports_it_in_a_function(project):
    body = "def run():\n    import torch\n    assert minor < 3"
    answer = project.json(*FEW, *by_release(project, body))
    assert (answer["outcome"], changes(answer)) == ("found", [("10.2.0", "10.3.0")])
    assert "--with torch" in answer["command"]
