"""Check that everything a release gave its users still works. Additions are allowed.

The product is used from outside only. The files under `tests/released/` are never edited: a new
format or a new release gets a new folder beside them.
"""

import ast
import csv
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import pytest
import yaml
from support import ROOT, events, wait_for

FORMATS = sorted(ROOT.glob("tests/released/format-*"))
SURFACE = ROOT / "tests/released/surface-5e353ca"
KEPT = ("cell", "against", "case", "status", "verdict", "max_abs_diff", "output_changed")
# An option's names and its value, in --help. Two spaces or a new line come before its text.
OPTION = re.compile(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)(?: (\S+))?", re.MULTILINE)
FORMAT_MARKS = {
    "txt": r"(?m)^[^#<{|].*transforms/decode-pil/data",
    "md": r"(?m)^\|.*transforms/decode-pil/data",
    "html": r"(?i)^<!doctype html>",
    "xml": r"<testcase [^>]*transforms/decode-pil/data",
    "json": r'"case": ?"transforms/decode-pil/data"',
    "csv": r",transforms/decode-pil/data,",
}
# Whether these hold anything depends on which cell is recommended, and that choice may improve.
MAY_BE_EMPTY = re.compile(r"\.ties\[\]\.|\.faster_with_other_pixels\.")


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def each(name):
    """Return the entries of a recorded file as test parameters, each with its marks."""
    return [
        pytest.param(entry, id=key, marks=[getattr(pytest.mark, m) for m in entry.get("marks", ())])
        for key, entry in read_json(SURFACE / name).items()
    ]


def differences(then, now, path=""):
    """List what `now` has lost or changed. A mapping may have more keys than it had."""
    if path == ".written":
        return [f"{name} is no longer written" for name in then if name not in now]
    if isinstance(then, dict) and isinstance(now, dict):
        lost = [f"{path}.{key} is gone" for key in then if key not in now]
        pairs = [(then[key], now[key], f"{path}.{key}") for key in then if key in now]
        return lost + [line for pair in pairs for line in differences(*pair)]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(old, now[n], f"{path}[{n}]") for n, old in enumerate(then)]
        return [line for pair in pairs for line in differences(*pair)]
    expected = pytest.approx(then, rel=1e-6) if isinstance(then, float) else then
    same = now == expected and isinstance(now, bool) == isinstance(then, bool)
    return [] if same else [f"{path} was {then!r}, and is {now!r}"]


def key_paths(value, path=""):
    """Return the keys at every depth, as in `.results[].ratio`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if isinstance(value, dict):
        inner = {found for key in value for found in key_paths(value[key], f"{path}.{key}")}
        return inner | {f"{path}.{key}" for key in value}
    return set()


def lost_keys(keys, document):
    """List the recorded key paths that the document lacks."""
    found = key_paths(document)
    parents = {path.rpartition(".")[0] for path in found}
    empty = [path for path in keys if path.rpartition(".")[0] not in parents]
    return sorted(set(keys) - found - set(filter(MAY_BE_EMPTY.search, empty)))


def options(help_text):
    """Map each flag to None if it takes no value, or else to its choices, if it has any."""
    found = {}
    for names, value in OPTION.findall(help_text):
        choices = value.strip("[]").split("|") if re.fullmatch(r"\[.+\|.+\]", value) else []
        found |= dict.fromkeys(re.findall(r"-[\w-]+", names), choices if value else None)
    return found


def signatures(source):
    """Describe `__all__`, and the bases and public methods of the classes that it names."""
    body = ast.parse(source).body
    assigned = {ast.unparse(n.targets[0]): n.value for n in body if isinstance(n, ast.Assign)}
    names = ast.literal_eval(assigned["__all__"])
    found = {name: {} for name in names}
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name in names:
            methods = [item for item in node.body if isinstance(item, ast.FunctionDef)]
            found[node.name] = {
                "bases": [ast.unparse(base) for base in node.bases],
                **{m.name: parameters(m.args) for m in methods if not re.match("_[^_]", m.name)},
            }
    return found


def parameters(arguments):
    """Map each parameter to its position, or None if it is keyword-only, and its default."""
    ordered = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(ordered) - len(arguments.defaults)) + arguments.defaults
    rows = [
        *zip(ordered, range(len(ordered)), defaults, strict=True),
        *((a, None, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)),
    ]
    return {
        argument.arg: {"default": default and ast.unparse(default)}
        | ({} if position is None else {"position": position})
        for argument, position, default in rows
    }


@contextmanager
def pinned_to(cores):
    """Start processes on this many cores, because the default cases depend on their number."""
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < cores:
        pytest.skip(f"needs to pin a process to {cores} cores")
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usual)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)


def shell(folder, script, **variables):
    """Run a script in a folder, with this checkout as the `imgmatrix` command."""
    env = {
        "IMGMATRIX_CACHE": platformdirs.user_cache_dir("imgmatrix"),
        **os.environ,
        "PYTHONPATH": str(ROOT),
        **variables,
    }
    with tempfile.TemporaryDirectory() as programs:
        program = Path(programs, "imgmatrix")
        program.write_text('#!/bin/sh\nexec python -m harness "$@"\n')
        program.chmod(0o755)
        env["PATH"] = os.pathsep.join([programs, os.path.dirname(sys.executable), env["PATH"]])
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def lost_sessions(name, folder):
    listed = re.findall(r"(?m)^[*-] (\S+)", shell(folder, "nox --script-mode none --list"))
    return set(read_json(SURFACE / "sessions.json")[name]) - set(listed)


@pytest.fixture
def user(project):
    """Fill a project with the matrices, scripts, locks and runs that the release left."""
    shutil.copytree(SURFACE / "project", project.folder, dirs_exist_ok=True)
    shutil.copytree(SURFACE.with_name("format-1") / "run", project.folder / "runs/format-1")
    with tarfile.open(SURFACE / "runs.tar.xz") as archive:
        for member in archive:
            path = project.folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return project


@pytest.fixture
def offline():
    """Give variables that point both indexes to a port that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield dict.fromkeys(("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), url)


@pytest.mark.parametrize("then", each("flags.json"))
def test_a_command_keeps_its_flags(project, then):
    now = options(project.run(*then["command"], "--help").stdout)
    assert then["flags"].keys() - now.keys() == set()
    for flag, choices in then["flags"].items():
        assert (now[flag] is None) == (choices is None), f"whether {flag} takes a value"
        assert set(choices or ()) <= set(now[flag] or ()), flag


@pytest.mark.parametrize("then", [*each("commands.json"), *each("figures.json")])
def test_a_command_keeps_its_exit_status_keys_and_figures(user, then):
    command = [sys.executable if word == "PYTHON" else word for word in then["command"]]
    now = user.json(*command, status=then["status"], env=then.get("env"))
    assert lost_keys(then["keys"], now) == []
    for row in then["values"].get("results", ()) if command[0] == "run" else ():
        if row["case"] == "script/alone":
            # Corrected: this script has no output, and the release reported equal pixels.
            row["max_abs_diff"] = None
    assert differences(then["values"], now) == []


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


@pytest.mark.parametrize("then", each("matrices.json"))
def test_a_matrix_keeps_its_cells_and_cases(user, then):
    user.write("given.yaml", then["matrix"])
    with pinned_to(then["cores"]):
        now = user.json("list", "-f", "given.yaml")
    now["cases"] = {case["id"]: case["tier"] for case in now["cases"]}
    assert differences(then["list"], now) == []


@pytest.mark.parametrize("then", each("locks.json"))
def test_a_lock_keeps_its_parts_with_no_index(user, offline, then):
    lock = (user.folder / then["matrix"]).with_suffix(".lock")
    before = read_json(lock)
    now = user.json("lock", "-f", then["matrix"], env=offline)
    assert differences(then["lock"], now) == []
    assert differences(before, read_json(lock)) == []


def test_the_csv_keeps_its_columns_and_figures(user):
    def rows(text):
        found = list(csv.DictReader(text.splitlines()))
        for row in found:
            row |= {k: float(v) for k, v in row.items() if re.fullmatch(r"\d+\.\d+(e-\d+)?", v)}
            row |= dict.fromkeys(row.keys() & {"reason", "output_note", "verdict", "detectable"})
        return found

    now = rows(user.run("report", "runs/suites", "--format", "csv").stdout)
    assert differences(rows((SURFACE / "report.csv").read_text()), now) == []


def test_the_sampler_keeps_its_signatures():
    then = read_json(SURFACE / "multiscale.json")
    now = signatures((ROOT / "harness/multiscale.py").read_text(encoding="utf-8"))
    assert differences(then, now) == []
    for name, members in then.items():
        for method in members.keys() - {"bases"}:
            added = now[name][method].keys() - members[method].keys()
            assert all(now[name][method][key]["default"] for key in added), f"{name}.{method}"


# The sessions for cells follow the matrix, so these use the matrix of the release.
def test_the_repository_keeps_its_nox_sessions(project):
    for path in ("noxfile.py", "pyproject.toml", "tests/cells/matrix.yaml"):
        shutil.copy(ROOT / path, project.folder)
    assert lost_sessions("repository", project.folder) == set()


def test_init_keeps_its_nox_sessions(project):
    project.run("init")
    shutil.copy(ROOT / "tests/cells/matrix.yaml", project.folder)
    assert lost_sessions("init", project.folder) == set()


@pytest.mark.engine
def test_a_released_noxfile_still_runs(user):
    def nox(session, more=""):
        script = f"nox -s '{session}' -- --engine {user.engine} --json {more}"
        return json.loads(shell(user.folder, script))

    assert lost_sessions("project", user.folder) == set()
    cell = "py3.11-notorch-pillow13.0.0-bundled-b"
    assert {found["id"]: found["status"] for found in nox(f"build({cell})")["cells"]}[cell] == "ok"
    ran = nox(f"run({cell})", "--quick --case script/alone")
    assert [row["status"] for row in ran["results"]] == ["ok", "ok"]
    assert nox("report")["results"] == ran["results"]


def github_scripts(folder):
    """Yield each shell step of the workflow, with its variables."""
    flow = yaml.safe_load((folder / "github.yml").read_text())
    for job in flow["jobs"].values():
        for shard in job.get("strategy", {"matrix": {"shard": [0]}})["matrix"]["shard"]:
            variables = flow["env"] | {"SHARD": str(shard), "NIGHT": "1"}
            variables["GITHUB_STEP_SUMMARY"] = str(folder / "step-summary.md")
            yield from ((step["run"], variables) for step in job["steps"] if "run" in step)


def gitlab_scripts(folder):
    """Yield the script of each job of the pipeline, with its variables."""
    flow = yaml.safe_load((folder / "gitlab.yml").read_text())
    common = flow.pop(".imgmatrix")
    for job in flow.values():
        for node in range(1, job.get("parallel", 1) + 1):
            variables = {name: found["value"] for name, found in common["variables"].items()}
            variables |= {"CI_NODE_INDEX": str(node), "CI_JOB_ID": "1"}
            yield "\n".join(common["before_script"] + job["script"]), variables


@pytest.mark.docker
@pytest.mark.network
@pytest.mark.parametrize(
    "scripts",
    [github_scripts, pytest.param(gitlab_scripts, marks=pytest.mark.slow)],
    ids=["github", "gitlab"],
)
def test_a_released_workflow_still_runs(user, scripts):
    """Run the jobs in one folder, so that each finds the artifacts of those before it."""
    # The workflows ask for an output gate, which needs an output.
    user.write("alone.py", "def run():\n    return sum(range(20000))")
    for script, variables in scripts(user.folder):
        shell(user.folder, script, **variables)
    report = user.json("report", "imgmatrix-ci/report/run")
    assert (report["complete"], report["gate"]["passed"]) == (True, True)
    assert {row["status"] for row in report["results"]} == {"ok"}
    (moved,) = report["upgrade"]["moved"]
    move = {"name": "pillow", "before": "12.3.0", "after": "13.0.0"}
    assert differences([move], moved["packages"]) == []
    assert '"version": "13.0.0"' in (user.folder / "imgmatrix-ci/state/matrix.lock").read_text()
    for name in ("summary.md", "junit.xml", "history.html", "run/report.html"):
        assert (user.folder / "imgmatrix-ci/report" / name).stat().st_size


@pytest.mark.docker
def test_an_interrupted_run_resumes_and_keeps_its_blocks(user):
    folder = user.folder / "runs/interrupted"
    before = events(folder, "block")
    assert {block["case"] for block in before} == {"script/alone", "script/importing"}
    assert user.json("report", folder)["complete"] is False

    now = user.json("run", "--resume", "--budget", "1s", "-o", folder)
    assert now["complete"] is True
    assert [(row["status"], row["rounds"]) for row in now["results"]] == [("ok", 3)] * 4
    after = events(folder, "block")
    assert after[: len(before)] == before
    # The first round was whole. It counts among the three, and was not measured again.
    assert {block["round"] for block in after[len(before) :]} == {1, 2}


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_the_run_gives_the_results_that_it_gave(project, folder):
    shutil.copytree(folder, project.folder / "stored")
    then, now = read_json(folder / "expected.json"), project.json("report", "stored/run")
    assert [cell["loaded"] for cell in then["cells"]] == [
        {key: new["loaded"][key] for key in old["loaded"]}
        for old, new in zip(then["cells"], now["cells"], strict=True)
    ]
    for old, new in zip(then["results"], now["results"], strict=True):
        assert [new[key] for key in KEPT] == [old[key] for key in KEPT]
        assert new["ratio"] == pytest.approx(old["ratio"], rel=0.05)
    assert now["gate"]["passed"] is then["gate"]["passed"] is False
    project.run("report", "stored/run", "-o", "page.html")
    assert project.json("compare", "stored/run", "stored/run")["results"]
    assert bool(project.json("history", "stored")["changes"]) is bool(then["upgrade"])


def test_format_2_keeps_its_shared_times_later_calls_and_growth(project):
    folder = ROOT / "tests/released/format-2"
    then, now = read_json(folder / "expected.json"), project.json("report", folder / "run")
    keys = ("basis", "timed_in", "ran", "peak_bytes", "growth_bytes", "repeatable", "output_state")
    for old, new in zip(then["results"], now["results"], strict=True):
        assert [new[key] for key in keys] == [old[key] for key in keys]
    assert "same-code" in {row["basis"] for row in now["results"]}
    assert [row["kind"] for row in now["gate"]["regressions"]] == ["slower", "output", "memory"]
    assert {row["cause"] for row in now["gate"]["unchecked"]} == {"opaque"}
    assert now["gate"]["compared"] == {"times": 6, "outputs": 4, "peaks": 6, "statuses": 6}

    shutil.copytree(folder / "run", project.folder / "results/run")
    (project.folder / "results/run/plan.json").unlink()
    assert project.json("history")["series"] == 9


def test_the_lock_of_format_1_holds_its_matrix_with_no_index(project, offline):
    folder = ROOT / "tests/released/format-1"
    shutil.copy(folder / "matrix.yaml", project.folder)
    shutil.copy(ROOT / "tests/regressions/thumbnail_draft_slow.py", project.folder)
    shutil.copy(folder / "run/matrix.lock", project.folder)
    (cell,) = project.json("lock", env=offline)["cells"]
    assert cell["releases"]["pillow"] == "9.2.0"
    assert read_json(project.folder / "matrix.lock") == read_json(folder / "run/matrix.lock")
