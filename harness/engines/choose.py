"""Pick the engine, and check that it can work before anything is downloaded."""

import platform

from packaging.version import Version

from harness.engines import host
from harness.engines.build.engine import Engine
from harness.engines.docker.connection import connect, engine_installed
from harness.engines.local.engine import LocalEngine
from harness.errors import Error
from harness.packages.download import Downloads
from harness.progress import Progress

_OLDEST_GLIBC = "2.28"


def choose_engine(name: str | None, downloads: Downloads, progress: Progress) -> Engine:
    host.require_platform()
    if name == "docker" or (name is None and engine_installed()):
        return _docker(downloads, progress)
    library, version = platform.libc_ver()
    if library != "glibc" or Version(version) < Version(_OLDEST_GLIBC):
        raise Error(
            f"The local engine needs glibc {_OLDEST_GLIBC} or newer, which this system lacks.",
            "Install Docker: its cells bring their own glibc.",
        )
    if name is None:
        progress.say("No Docker engine is installed, so the local engine runs the cells.")
    return LocalEngine(downloads, progress)


def _docker(downloads: Downloads, progress: Progress) -> Engine:
    from harness.engines.docker.engine import DockerEngine

    connection = connect("run without containers: --engine local")
    info = connection.info
    if (info.get("OSType"), info.get("Architecture")) not in (
        ("linux", "x86_64"),
        ("linux", "amd64"),
    ):
        raise Error(
            f"The Docker engine runs {info.get('OSType')} on {info.get('Architecture')}.",
            "Cells need one on Linux on x86-64. Or run without containers: --engine local.",
        )
    if connection.address and connection.is_podman:
        progress.say("Podman runs the cells.")
    engine = DockerEngine(connection, downloads, progress)
    engine.sweep()
    return engine
