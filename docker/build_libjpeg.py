"""Compile libjpeg-turbo's shared library. It runs on the toolchain's Python.

usage: build_libjpeg.py WORK CCACHE TARGET

WORK holds `source/`. It gets `build/`, and a later build compiles only what has changed since.
"""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

# The interface of libjpeg 8, as conda-forge's builds have it.
OPTIONS = {
    "WITH_JPEG8": "1",
    "REQUIRE_SIMD": "1",
    "ENABLE_STATIC": "0",
    "WITH_TURBOJPEG": "0",
    # Otherwise it is today's date, and every file would be compiled again tomorrow.
    "BUILD": "imgmatrix",
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_C_COMPILER_LAUNCHER": "ccache",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
}


def run(*command: str) -> None:
    build = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    running[:] = [build.pid]
    if build.wait():
        sys.exit(1)


def end_with_host() -> None:
    """The host holds our standard input open for as long as it lives."""
    os.read(0, 1)
    for group in running:
        os.killpg(group, signal.SIGKILL)


def main(work: str, ccache: str, target: str) -> None:
    os.dup2(1, 2)
    threading.Thread(target=end_with_host, daemon=True).start()
    os.environ.update(CC=f"{target}-gcc", CCACHE_DIR=ccache, CCACHE_BASEDIR=work)
    os.environ.update(CCACHE_NOHASHDIR="1", CCACHE_COMPILERCHECK="content", CCACHE_MAXSIZE="1G")
    source, build = f"{work}/source", f"{work}/build"
    if not Path(build, "Makefile").is_file():
        options = (f"-D{name}={value}" for name, value in OPTIONS.items())
        run("cmake", "-S", source, "-B", build, "-G", "Unix Makefiles", *options)
    run("cmake", "--build", build, "--target", "jpeg", f"-j{len(os.sched_getaffinity(0))}")


running: "list[int]" = []

if __name__ == "__main__":
    main(*sys.argv[1:])
