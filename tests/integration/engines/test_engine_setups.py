"""A real engine that does not see our files, and a caller who reads through a group."""

import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = [pytest.mark.docker, pytest.mark.skipif(os.getuid() != 0, reason="needs root")]
IMGMATRIX = [sys.executable, "-m", "harness", "--engine", "docker"]


def run(project, command, env=(), **options):
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    variables = {**os.environ, "PYTHONPATH": str(ROOT), **dict(env)}
    return subprocess.run(
        command, cwd=project.folder, env=variables, capture_output=True, text=True, **options
    )


def test_an_engine_with_other_files_is_found_before_any_download(project):
    # In a mount namespace of its own, imgmatrix has a cache that the engine cannot see.
    cache = project.folder / "cache"
    cache.mkdir()
    script = 'mount -t tmpfs none cache && "$@"; echo "exit $?"; find cache -path "*/files/*"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *IMGMATRIX, "build"]
    done = run(project, command, {"IMGMATRIX_CACHE": str(cache)})
    assert done.stdout == "exit 3\n", done.stderr
    assert f"does not see {cache}" in done.stderr
    assert "--engine local" in done.stderr


def test_a_cell_reads_what_only_the_callers_group_may_read(project):
    private = project.write("private/notes.txt", "for the group").parent
    os.chown(private, 4241, 4242)
    private.chmod(0o750)
    project.write("read.py", "def run():\n    return open('private/notes.txt').read()")
    project.write("own.yaml", "axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: read.py")
    project.write("own.lock", (ROOT / "tests/cells/matrix.lock").read_text())
    command = [*IMGMATRIX, "run", "-f", "own.yaml", "--budget", "1s"]
    done = run(project, command, extra_groups=[4242])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Permission denied" in run(project, command, extra_groups=[]).stdout
