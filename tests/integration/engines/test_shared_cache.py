"""Processes that share one cache leave each other's unfinished work alone."""

import subprocess
import sys

import pytest
from support import ROOT

PREAMBLE = "import sys\nfrom harness.packages.cache import Cache\ncache = Cache.default()\n"
PAUSE = "lambda folder: (print(folder, flush=True), sys.stdin.read())"
WORK = {
    "scratch": f"import tempfile\n({PAUSE})(tempfile.mkdtemp(dir=cache.folder('scratch')))",
    "entry": f"cache.entry('corpus', 'key', {PAUSE})",
}


@pytest.mark.parametrize("work", WORK)
def test_unfinished_work_is_swept_only_once_its_process_is_gone(project, monkeypatch, work):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(project.folder / "cache"))
    python, pipe = [sys.executable, "-c"], subprocess.PIPE

    def another_starts():
        subprocess.run([*python, PREAMBLE + "cache.folder('scratch')"], cwd=ROOT, check=True)

    command = [*python, PREAMBLE + WORK[work]]
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as first:
        unfinished = project.folder / first.stdout.readline().strip()
        another_starts()
        refusal = project.run("--engine", "local", "prune", engine=False, status=3).stderr
        assert "Another imgmatrix is using the cache" in refusal
        assert unfinished.is_dir()
        first.kill()
    another_starts()
    assert not unfinished.exists()
