"""Build a source tree's wheel with its own backend. It runs on a toolchain's or a stack's Python.

usage: build_wheel.py WORK CCACHE TARGET BACKEND BACKEND_PATH

WORK holds `source/`, and `env/` with the build requirements. It gets `dist/` with the wheel.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import threading
import venv
from pathlib import Path

CALL_BACKEND = """
import functools, importlib, json, os, sys
backend, folders, dist = sys.argv[1:]
sys.path[:1] = map(os.path.abspath, json.loads(folders))
module, _, inside = backend.partition(":")
names = filter(None, inside.split("."))
functools.reduce(getattr, names, importlib.import_module(module)).build_wheel(dist)
"""
FIND_FILES = """
import os
def find(folder=""):
    places = os.walk(folder or ".")
    files = (os.path.join(top, name) for top, _, names in places for name in names)
    return [os.path.normpath(file) for file in files]
"""
FINDERS = "[setuptools.file_finders]"
TOOLS = {"cc": "gcc", "c++": "g++", **{n: n for n in ("gcc", "g++", "ar", "ld", "ranlib", "strip")}}


def compiler_settings(work: Path, ccache: str, target: str) -> dict[str, str]:
    """Give the toolchain's programs their usual names, which build scripts call them by."""
    for name, tool in TOOLS.items():
        found = shutil.which(f"{target}-{tool}")
        if found:
            (work / "env/bin" / name).symlink_to(found)
    if not (work / "env/bin/gcc").exists():
        return {}
    return {
        "CC": f"ccache {target}-gcc -pthread",
        "CXX": f"{target}-g++ -pthread",
        "AR": f"{target}-ar",
        "LDSHARED": f"{target}-gcc -pthread -shared",
        "LDCXXSHARED": f"{target}-g++ -pthread -shared",
        "CCACHE_DIR": ccache,
        "CCACHE_BASEDIR": str(work),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_MAXSIZE": "1G",
    }


def stand_in_for_git(site: Path) -> None:
    """Tell setuptools that every file of a commit is tracked, if the build would ask git.

    A plugin such as setuptools_scm finds a package's data files in that way.
    """
    entry_points = site.glob("*.dist-info/entry_points.txt")
    if any(FINDERS in file.read_text(encoding="utf-8") for file in entry_points):
        (site / "imgmatrix_files.py").write_text(FIND_FILES)
        info = site / "imgmatrix_files-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: imgmatrix_files\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"{FINDERS}\ncommit = imgmatrix_files:find\n")


def end_with_host(group: int) -> None:
    """The host holds our standard input open for as long as it lives."""
    os.read(0, 1)
    os.killpg(group, signal.SIGKILL)


def main(folder: str, ccache: str, target: str, backend: str, backend_path: str) -> int:
    os.dup2(1, 2)
    work = Path(folder)
    venv.create(work / "env", symlinks=True)
    (work / "dist").mkdir()
    if "SETUPTOOLS_SCM_PRETEND_VERSION" in os.environ:  # The host sets it for a commit.
        stand_in_for_git(next(work.glob("env/lib/python*/site-packages")))
    settings = {
        **compiler_settings(work, ccache, target),
        "PATH": f"{work}/env/bin:{os.environ['PATH']}",
        # setuptools would fetch a requirement that it misses, where the engine leaves it a network.
        "PIP_NO_INDEX": "1",
        "SOURCE_DATE_EPOCH": "946684800",
    }
    build = subprocess.Popen(
        [f"{work}/env/bin/python", "-c", CALL_BACKEND, backend, backend_path, f"{work}/dist"],
        cwd=work / "source",
        env={**os.environ, **settings},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=end_with_host, args=(build.pid,), daemon=True).start()
    status = build.wait()
    if status == 0 and not any(work.glob("dist/*.whl")):
        sys.exit(f"The backend {backend} wrote no wheel.")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
