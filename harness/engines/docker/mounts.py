"""Check that the engine sees this machine's files, which every cell mounts.

An engine on another machine, in Docker-in-Docker or behind a mounted socket has other files at the
same paths, or none.
"""

import contextlib
import io
import os
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import docker.errors
import docker.types

from harness import probe
from harness.engines.docker.connection import Connection, explain, namespace
from harness.engines.docker.run import CONTAINER_LABEL, DOCKER_ERRORS
from harness.errors import Error
from harness.packages.cache import Cache, digest


def require_mounts(connection: Connection, cache: Cache) -> None:
    """Read our files back through a container. A success is remembered for this engine."""
    program = Path(probe.__file__).resolve()

    def check(entry: Path) -> None:
        with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as folder:
            token = Path(folder, "token")
            token.write_bytes(os.urandom(16))
            with _empty_image(connection) as image:
                for file, place in ((token, cache.root), (program, program.parent.parent)):
                    if problem := _why_unseen(connection, image, file):
                        raise _unseen(connection, place, problem)

    machine = [os.uname().nodename, os.environ.get("DOCKER_HOST", "")]
    cache.entry("mounts", digest(connection.identity, machine, str(program)), check)


@contextlib.contextmanager
def _empty_image(connection: Connection) -> Iterator[str]:
    name = f"{namespace()}-mounts:{os.urandom(8).hex()}"
    archive = io.BytesIO()
    with tarfile.TarFile(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name.partition(":")[2]))
    try:
        # Podman ignores a tag that is given apart from the name.
        connection.api.import_image_from_data(archive.getvalue(), name)
        yield name
    finally:
        with contextlib.suppress(*DOCKER_ERRORS):
            connection.api.remove_image(name, force=True)


def _why_unseen(connection: Connection, image: str, file: Path) -> str | None:
    """Mount the file's folder in a container that never starts, and copy the file out of it."""
    api = connection.api
    mount = docker.types.Mount("/seen", str(file.parent.absolute()), "bind", read_only=True)
    settings = api.create_host_config(mounts=[mount], userns_mode=connection.userns)
    try:
        made = api.create_container(
            image, ["none"], host_config=settings, labels={CONTAINER_LABEL: namespace()}
        )
        try:
            copy = b"".join(api.get_archive(made["Id"], f"/seen/{file.name}")[0])
        finally:
            api.remove_container(made["Id"], force=True)
    except docker.errors.APIError as error:
        return explain(error)
    return None if file.read_bytes() in copy else "it has other files there"


def _unseen(connection: Connection, folder: Path, problem: str) -> Error:
    cure = (
        "Docker's snap reads only your home folder, and nothing hidden in it. Install imgmatrix "
        "there, and set IMGMATRIX_CACHE to a folder there whose name has no leading dot."
        if connection.is_snap
        else "That happens with a remote DOCKER_HOST, Docker-in-Docker or a mounted socket. Give "
        "the engine imgmatrix, its cache and your project at the same paths."
    )
    return Error(
        f"The Docker engine does not see {folder}, which cells must mount: {problem}",
        f"{cure} Or run without containers: --engine local.",
    )
