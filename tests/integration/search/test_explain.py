"""`explain`, between real cells."""

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]

MATRIX = """
    axes:
      pillow: [pillow==10.1.0, pillow==10.4.0]
      env: {default: {}, tuned: {TUNED: 1}}
    suites: []
    scripts: [job.py]
"""
CELLS = ("*10.1.0-bundled", "*10.4.0-bundled-tuned")


def prepare(project, body):
    project.matrix(MATRIX)
    head = "import os, PIL\nnew, tuned = PIL.__version__ == '10.4.0', 'TUNED' in os.environ\n"
    project.write("job.py", head + body)


@pytest.mark.parametrize(
    ("body", "on", "axes", "cleared"),
    [
        ("assert not (new and tuned)", "error", ["pillow", "env"], []),
        ("print(tuned)", "output", ["env"], ["pillow"]),
        pytest.param(
            "def run():\n    sum(range(60_000 if new else 20_000))",
            "time",
            ["pillow"],
            ["env"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_it_finds_what_differs_and_the_axes_behind_it(project, body, on, axes, cleared):
    prepare(project, body)
    answer = project.json("explain", *CELLS)
    assert (answer["outcome"], answer["on"]) == ("found", on)
    assert (answer["axes"], answer["cleared"]) == (axes, cleared)


def test_the_failing_cell_may_come_first(project):
    prepare(project, "assert new, 'too old'")
    text = project.run("explain", *CELLS).stdout
    assert text.startswith("The difference in the error comes from: pillow. Not the cause: env.")
    assert "AssertionError: too old" in text


@pytest.mark.slow
def test_cells_that_agree_and_a_flaky_script_have_no_axis(project):
    for body, outcome in (("print(1)", "no-change"), ("print(os.urandom(8))", "inconclusive")):
        prepare(project, body)
        answer = project.json("explain", *CELLS)
        assert (answer["outcome"], answer["axes"]) == (outcome, [])


def test_it_needs_two_cells(project):
    prepare(project, "")
    for cells, message in ((CELLS[:1] * 2, "two different"), (("*", "*"), "one is needed")):
        assert message in project.json("explain", *cells, status=2)["error"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("working", ["*pillow9.0.0-bundled", "*pillow9.0.0-turbo2.1.4"])
def test_a_broken_data_stream_is_the_libjpeg_and_not_simd(project, working):
    project.matrix("""
        axes: {python: [3.8], pillow: [pillow==9.0.0], jpeg: [bundled, libjpeg-turbo==2.1.4]}
        include:
          - {pillow: pillow-simd==9.0.0.post1, jpeg: ijg==9e, jpeg_headers: libjpeg-turbo==2.1.4}
        suites: []
    """)
    script = ROOT / "tests/regressions/jpeg_decode_turbo.py"
    answer = project.json("explain", "*simd*", working, "--script", script)
    assert (answer["outcome"], answer["on"]) == ("found", "error")
    assert (answer["axes"], answer["cleared"]) == (["jpeg"], ["pillow", "simd"])
    assert "compiled with the headers of libjpeg-turbo 2.1.4" in answer["notes"][-1]


@pytest.mark.slow
def test_plain_pillow_is_the_control_that_tells_the_fork_from_its_release(project):
    project.matrix("""
        axes: {python: [3.8], pillow: [pillow==8.4.0]}
        include: [{pillow: pillow-simd==9.0.0.post1, jpeg: libjpeg-turbo==2.1.4}]
        suites: []
    """)
    script = ROOT / "tests/regressions/pillow_version_removed.py"
    answer = project.json("explain", "*bundled", "*simd*", "--script", script)
    assert (answer["outcome"], answer["axes"]) == ("found", ["pillow"])
    assert "the release is the cause and the fork is not" in answer["notes"][-1]
