"""The gate and the nightly job, on real cells."""

import shutil
import xml.etree.ElementTree as ET

import pytest
from servers import unique
from support import ROOT, TWO_CELLS, WORK, row

pytestmark = pytest.mark.engine


def regressions(run):
    return {(r["kind"], r["case"], r["accepted"]) for r in run["gate"]["regressions"]}


def test_the_gate_finds_each_kind_against_the_baseline_and_passes_what_is_accepted(project):
    project.write("first.py", WORK)
    project.write("second.py", "import os\nN = int(os.environ['N'])\nprint(len(b'x' * (N << 23)))")
    project.write("third.py", "import os\nassert os.environ['N'] == '1'")
    text = TWO_CELLS.replace("second.py", "second.py, third.py")
    project.matrix(text)
    gate = ("run", "--fail-on", "slower,output", "--fail-on", "memory,error")
    run = project.json(*gate, "-o", "red", status=1)
    assert regressions(run) == {
        ("slower", "script/first", None),
        ("output", "script/second", None),
        ("memory", "script/second", None),
        ("error", "script/third", None),
    }
    assert project.run("report", "red").stdout.startswith("The gate failed")
    junit = ET.fromstring(project.run("report", "red", "--format", "junit").stdout)
    assert junit.find("testsuite[@name='gate']").get("failures") == "4"

    known = "cell: '*-b', case: script, reason: known"
    project.matrix(f"{text}    accept: {{{known}, kinds: [slower, output, memory, error]}}")
    run = project.json(*gate, "--budget", "1s")
    assert run["gate"]["passed"]
    assert {accepted for _, _, accepted in regressions(run)} == {"known"}


@pytest.mark.network
def test_pillow_9_2_0_turns_the_night_red_until_it_is_accepted(project):
    for name in ("thumbnail_draft_slow.py", "scene_large.jpg"):
        shutil.copy(ROOT / "tests/regressions" / name, project.folder)
    text = "axes: {python: 3.8, pillow: '%s'}\nsuites: []\nscripts: thumbnail_draft_slow.py\n"
    project.matrix(text % "pillow==9.1.1")
    project.run("lock")
    lock = project.folder / "matrix.lock"
    before, text = lock.read_text(), text % "pillow>=9.1,<9.3"
    project.write("matrix.yaml", text)

    run = project.json("run", "--upgrade", "--fail-on", "slower", "-o", "red", status=1)
    assert run["gate"]["fail_on"] == ["slower", "error"]
    cell, former = (cell["id"] for cell in run["cells"])
    assert [cell["loaded"]["pillow"] for cell in run["cells"]] == ["9.2.0", "9.1.1"]
    moved = run["results"][-1]
    assert (moved["cell"], moved["against"], moved["verdict"]) == (cell, former, "slower")
    assert lock.read_text() == before
    for name in ("terminal", "markdown", "html"):
        report = project.run("report", "red", "--format", name).stdout.replace("&gt;", ">")
        assert "The gate failed: pillow 9.1.1 -> 9.2.0 is slower" in report

    project.write("matrix.yaml", text + "accept: {cell: '*pillow9.2.0*', reason: seen}")
    assert project.json("run", "--upgrade", "--budget", "1s")["gate"]["passed"]
    assert "9.2.0" in lock.read_text()
    assert "Nothing moved" in project.run("lock", "--upgrade").stdout


@pytest.mark.slow
def test_only_a_move_reaches_the_gate_and_bisect_names_its_first_bad_release(project, index):
    """The cell b was always slower than the baseline, and one case always failed."""
    index.publish(name := unique("watched"), "1.0", "VALUE = 1")
    project.write("first.py", f"import {name}\n{WORK}\n    return {name}.VALUE")
    project.write("second.py", "raise SystemExit(5)")
    project.matrix(f"{TWO_CELLS}    packages: {name}")
    project.run("lock", env=index.settings)
    night = ("run", "--upgrade", "--bisect", "--threshold", "50%")

    index.publish(name, "1.1", "VALUE = 1")
    lock = (project.folder / "matrix.lock").read_text()
    run = project.json(*night, "--cell", "*-a", "--budget", "1s", status=1, env=index.settings)
    assert {(r["cause"], r["case"]) for r in run["gate"]["unchecked"]} == {
        ("failed", "script/second")
    }
    assert (project.folder / "matrix.lock").read_text() == lock

    accept = "accept: {case: script/second, kinds: [error]}"
    project.write("matrix.yaml", f"{TWO_CELLS}    packages: {name}\n    {accept}")
    run = project.json(*night, env=index.settings)
    against_baseline = next(r for r in run["results"] if r["cell"].endswith("-b"))
    assert against_baseline["verdict"] == "slower"
    assert (run["gate"]["regressions"], len(run["upgrade"]["moved"])) == ([], 2)
    assert row(run, "-a@former", "script/second")["status"] == "failed"

    for version, value in (("1.2", 1), ("1.3", 2), ("1.4", 2)):
        index.publish(name, version, f"VALUE = {value}")
    run = project.json(*night, "--cell", "*-a", "-o", "red", status=1, env=index.settings)
    assert regressions(run) == {("output", "script/first", None)}
    search = run["bisections"][0]
    assert (search["good"], search["bad"], search["outcome"]) == ("1.1", "1.4", "found")
    assert f"The change came with {name} 1.3." in " ".join(
        project.run("report", "red").stdout.split()
    )

    late = ("run", "--upgrade", "--bisect", "--budget", "1s", "--threshold", "50%")
    (search, *_) = project.json(*late, status=1, env=index.settings)["bisections"]
    assert (search["outcome"], search["command"][:16]) == ("inconclusive", "imgmatrix bisect")


def test_a_resume_keeps_a_failure_that_does_not_repeat(project):
    project.matrix(TWO_CELLS.replace(", second.py", "") + "    accept: {case: script/frist}")
    unlucky = "os.environ['N'] == '4' and os.path.exists('flags/unlucky')"
    project.write("first.py", f"import os\ndef run():\n    assert not ({unlucky}), 'broken data'")
    flag = project.write("flags/unlucky", "")
    run = project.json("run", "--quick", "--fail-on", "error", "-o", "out", status=1)
    assert "no-match" in {warning["kind"] for warning in run["warnings"]}
    flag.unlink()
    run = project.json("run", "--resume", "-o", "out", status=1)
    reason = row(run, "-b", "script/first")["reason"]
    assert reason.startswith("flaky")
    assert "broken data" in reason
