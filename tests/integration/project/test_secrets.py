"""Real commands with a token in each input. tests/unit/test_redaction.py varies the tokens."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
from servers import unique, wheel
from support import row
from uv import find_uv_bin

from harness.environment.model import Environment
from harness.packages.cache import Cache
from harness.packages.solve.resolver import Resolver
from harness.report import formats

MATRIX = """
    axes:
      pillow: pillow==13.0.0
      env:
        a: {HF_TOKEN: madeup-first}
        b: {HF_TOKEN: madeup-second}
        c: {HF_TOKEN: madeup-first, SOURCE: "https://me:madeup-third@data.invalid/?sig=madeup4"}
    suites: []
    scripts: [prints.py, fails.py]
"""


def leaks(folder, *finished):
    texts = {path: path.read_bytes().decode("latin-1") for path in folder.rglob("*.*")}
    texts |= {str(done.args): done.stdout + done.stderr for done in finished}
    return [where for where, text in texts.items() if "madeup" in text.lower()]


@pytest.mark.engine
def test_variables_are_hidden_and_the_run_still_compares_resumes_and_merges(project):
    project.matrix(MATRIX)
    project.write("prints.py", "import os\nprint(os.environ['HF_TOKEN'])")
    project.write("fails.py", "import os\nraise KeyError(os.environ.get('SOURCE'), os.environb)")
    finished = [
        project.run("-v", "run", "--quick", "--shard", f"{n}/2", "-o", f"out/parts/{n}", status=1)
        for n in (1, 2)
    ]
    finished.append(project.run("run", "--resume", "-o", "out/parts/1", status=1))
    finished.append(project.run("merge", "out/parts", "-o", "out/whole", status=1))
    finished += [project.execute("report", "out/whole", "--format", f) for f in formats.SUFFIXES]
    assert leaks(project.folder / "out", *finished) == []
    document = project.json("report", "out/whole")
    rows = [row(document, f"-{name}", "script/prints") for name in "bc"]
    assert [each["output"] for each in rows] == ["***\n", "***\n"]
    assert [each["output_changed"] for each in rows] == [True, False]
    assert "https://***@data.invalid/?***" in row(document, "-c", "script/fails")["reason"]


@pytest.mark.parametrize("status", [401, pytest.param(503, marks=pytest.mark.slow)])
def test_an_index_that_refuses_is_named_without_its_path(project, index, status):
    name = unique("own")
    index.files[f"/madeup/simple/{name}/"] = b""
    index.fault = lambda path: status
    project.write("r.txt", f"--index-url {index.origin}/madeup/simple/\n{name}==1.0")
    project.matrix("include: [{requirements: r.txt, python: 3.11}]\nsuites: []")
    done = project.execute(
        "-v", "--json", "lock", "-o", "out/a.lock", env={"no_proxy": "127.0.0.1"}
    )
    assert done.returncode in (2, 3)
    assert index.origin in done.stderr
    assert leaks(project.folder / "out", done) == []


def test_the_solvers_keep_no_token_in_the_cache(index, tmp_path, monkeypatch):
    token = "MADEUP1a2b3c4d5e6f7a8b"
    index.publish("toy", "1.0")
    index.channel("toy", "1.0")
    index.files |= {f"/{token}{path}": data for path, data in index.files.items()}
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.origin}/{token}/simple")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{index.origin}/{token}/conda")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    resolver = Resolver(Cache(tmp_path))
    assert resolver.conda.versions("toy") == ["1.0"]
    assert resolver.solver.solve(Environment.of("toy", ["toy"]), "3.11") == {"toy": "1.0"}
    del resolver
    gc.collect()
    files = filter(Path.is_file, tmp_path.rglob("*"))
    assert [path for path in files if token.encode() in path.read_bytes()] == []


def test_a_frozen_environment_has_no_token_of_its_addresses(project, index):
    uv, name = find_uv_bin(), unique("own")
    path = f"/madeup/{name}-1.0-py3-none-any.whl?token=madeup2"
    index.files[path] = wheel(name, "1.0", "")
    venv = project.folder / "venv"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    install = [uv, "pip", "install", "-q", "--no-cache", "--python", venv, index.origin + path]
    subprocess.run(install, check=True, env={"no_proxy": "127.0.0.1"})
    done = project.run("-v", "init", "--from", "venv", "-f", "out/matrix.yaml")
    frozen = (project.folder / "out/matrix.requirements.txt").read_text()
    assert frozen == f"{name} @ {index.origin}/***/{name}-1.0-py3-none-any.whl?***\n"
    assert leaks(project.folder / "out", done) == []
    project.run("list", "-f", "out/matrix.yaml")
