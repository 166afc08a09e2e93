"""Pick the engine, and check that it can work before anything is downloaded."""

import platform

from packaging.version import Version

from harness.engines import host
from harness.engines.build.engine import Engine
from harness.engines.docker.connection import connect, engine_installed
from harness.engines.local.build import LocalEngine
from harness.engines.local.confined.start import mechanism
from harness.errors import Error, InputError, suggest
from harness.packages.download import Downloads
from harness.platforms import cell_platform
from harness.progress import Progress


def choose_engine(
    name: str | None,
    downloads: Downloads,
    progress: Progress,
    runs_cells: bool = True,
    only_existing: bool = False,
) -> Engine:
    """With `only_existing`, every cell is an environment of the user's, so any Linux will do."""
    wants_docker = name == "docker" and host.builds_cells()
    if only_existing and not wants_docker and platform.system() == "Linux":
        return LocalEngine(downloads, progress)
    host.require_platform()
    if name == "docker" or (name is None and engine_installed()):
        from harness.engines.docker.build import DockerEngine
        from harness.engines.docker.mounts import require_mounts

        connection = connect("run without containers: --engine local")
        engine = DockerEngine(connection, downloads, progress)
        if runs_cells:
            require_mounts(connection, downloads.cache)
        return engine
    if name not in ("local", None):
        raise InputError(f"unknown engine '{name}'.", suggest(str(name), ("docker", "local")))
    library, version = platform.libc_ver()
    oldest = f"2.{cell_platform().glibc_minor}"
    if library != "glibc" or Version(version) < Version(oldest):
        raise Error(
            f"The local engine needs glibc {oldest} or newer, which this system lacks.",
            "Install Docker: its cells bring their own glibc.",
        )
    if runs_cells:
        mechanism()
    if name is None:
        progress.say("No Docker engine is installed, so the local engine runs the cells.")
    return LocalEngine(downloads, progress)
