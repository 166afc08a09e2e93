"""A user's folder, and the real command line run in it."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import docker

from harness.packages.cache import Cache

ROOT = Path(__file__).resolve().parent.parent

TWO_CELLS = """
    axes: {pillow: pillow==13.0.0, env: {a: {N: 1}, b: {N: 4}}}
    suites: []
    scripts: [first.py, second.py]
"""
WORK = "import os\nN = int(os.environ['N'])\ndef run():\n    sum(range(20000 * N))"


@dataclass
class Project:
    folder: Path
    engine: str

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def matrix(self, text):
        """It starts from the tests' own lock, so that tests share their images."""
        shutil.copy(ROOT / "tests/cells/matrix.lock", self.folder)
        return self.write("matrix.yaml", text)

    def command_line(self, arguments, engine):
        chosen = ["--engine", self.engine] if engine else []
        return [*chosen, *map(str, arguments)]

    def start(self, *arguments, env=None, engine=True):
        variables = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
        return subprocess.Popen(
            [sys.executable, "-m", "harness", *self.command_line(arguments, engine)],
            cwd=self.folder,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def execute(self, *arguments, **options):
        process = self.start(*arguments, **options)
        try:
            out, errors = process.communicate(timeout=1200)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, errors)

    def run(self, *arguments, status=0, **options):
        done = self.execute(*arguments, **options)
        assert done.returncode == status, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        assert "This is a bug" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run("--json", *arguments, **options).stdout)


def own_cache(folder):
    """An empty cache but for the usual one's downloads, and its compiler's cache."""
    usual, root = Cache.default(), folder / "cache" / Cache.default().root.name
    root.mkdir(parents=True)
    for kind in ("files", "ccache"):
        (root / kind).symlink_to(usual.folder(kind))
    return {"IMGMATRIX_CACHE": str(root.parent)}


def row(document, cell, case):
    """The one result whose cell id ends with `cell`, for the case `case`."""
    (found,) = [r for r in document["results"] if r["cell"].endswith(cell) and r["case"] == case]
    return found


def events(folder, kind):
    path = folder / "events.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def containers(host):
    return docker.from_env().containers.list(
        all=True, filters={"name": f"-{host.pid}-"}, sparse=True
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)


def write_tar(path, files, mode="w", form=tarfile.GNU_FORMAT):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=form) as tar:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return str(path)
