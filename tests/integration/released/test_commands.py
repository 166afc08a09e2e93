"""The commands keep their flags, exit statuses, JSON keys, CSV columns and stored figures."""

import csv
import json
import re
import signal
import sys

import pytest
from support import events, wait_for
from surfaces import differences, each, every_surface, lost_keys, options, release_of, shell

CSV_RUNS = {"5e353ca": "runs/suites", "c89aef5": "runs/packages"}
# These columns must stay, but their wording and their rules may improve.
CSV_JUDGEMENTS = {"reason", "output_note", "verdict", "detectable", "bound"}
FORMAT_MARKS = {
    "txt": r"(?m)^[^#<{|].*transforms/decode-pil/data",
    "md": r"(?m)^\|.*transforms/decode-pil/data",
    "html": r"(?i)^<!doctype html>",
    "xml": r"<testcase [^>]*transforms/decode-pil/data",
    "json": r'"case": ?"transforms/decode-pil/data"',
    "csv": r",transforms/decode-pil/data,",
}


@pytest.mark.parametrize(("surface", "then"), each("flags.json"))
def test_a_command_keeps_its_flags(project, surface, then):
    now = options(project.run(*then["command"], "--help").stdout)
    assert then["flags"].keys() - now.keys() == set()
    for flag, choices in then["flags"].items():
        assert (now[flag] is None) == (choices is None), f"whether {flag} takes a value"
        assert set(choices or ()) <= set(now[flag] or ()), flag


@pytest.mark.parametrize(("surface", "then"), [*each("commands.json"), *each("figures.json")])
def test_a_command_keeps_its_exit_status_keys_and_figures(user, surface, then):
    if "before" in then:
        shell(user.folder, then["before"])
    command = [sys.executable if word == "PYTHON" else word for word in then["command"]]
    now = user.json(*command, status=then["status"], env=then.get("env"))
    assert lost_keys(then["keys"], now) == []
    if release_of(surface) == "5e353ca" and command[0] == "run":
        for row in then["values"].get("results", ()):
            if row["case"] == "script/alone":
                # Corrected: this script has no output, and the release reported equal pixels.
                row["max_abs_diff"] = None
    assert differences(then["values"], now) == []


@every_surface
def test_the_csv_keeps_its_columns_and_figures(user, surface):
    def rows(text):
        found = list(csv.DictReader(text.splitlines()))
        for row in found:
            row |= {k: float(v) for k, v in row.items() if re.fullmatch(r"\d+\.\d+(e-\d+)?", v)}
            row |= dict.fromkeys(row.keys() & CSV_JUDGEMENTS)
        return found

    now = rows(user.run("report", CSV_RUNS[release_of(surface)], "--format", "csv").stdout)
    assert differences(rows((surface / "report.csv").read_text()), now) == []


@pytest.mark.parametrize("suffix", FORMAT_MARKS)
def test_a_suffix_keeps_choosing_its_format(user, suffix):
    user.run("report", "runs/data", "-o", f"report.{suffix}")
    assert re.search(FORMAT_MARKS[suffix], (user.folder / f"report.{suffix}").read_text("utf-8"))


@pytest.mark.engine
def test_shell_keeps_the_status_and_the_output_of_its_command(user):
    assert user.run("shell", "*-b", "--", "sh", "-c", "echo $N; exit 7", status=7).stdout == "4\n"


def test_a_failure_of_the_machine_is_status_3(user):
    (user.folder / "matrix.lock").unlink()
    (user.folder / "matrix.lock").mkdir()
    assert "matrix.lock" in user.json("list", status=3)["error"]["message"]


@pytest.mark.engine
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_an_interruption_is_status_130(user, number):
    user.write("waits.py", "import time\ndef run():\n    time.sleep(50)")
    user.write("matrix.yaml", "axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: waits.py")
    with user.start("--json", "run", "-o", "out") as process:
        try:
            wait_for(lambda: events(user.folder / "out", "cell") or process.poll() is not None, 600)
        finally:
            process.send_signal(number)
        out, errors = process.communicate(timeout=120)
    assert process.returncode == 130, errors
    assert json.loads(out)["error"]["message"]
