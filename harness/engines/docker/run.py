"""Run a program in a container, and remove the container however the program or the host ends."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import docker.errors
import docker.types
from docker.utils.socket import STDERR, SocketError, frames_iter

from harness.engines.docker.connection import Connection, explain, namespace
from harness.engines.host import tool_error
from harness.engines.mount_table import mount_table
from harness.engines.process import Process
from harness.engines.target import CELL_VARIABLES, Launch, Mount
from harness.errors import Error

_log = logging.getLogger(__name__)

CONTAINER_LABEL = "imgmatrix.container"
DOCKER_ERRORS = (docker.errors.DockerException, OSError)
# A base image may ask for every GPU, which an engine whose default runtime is NVIDIA's would give.
_VARIABLES = {**CELL_VARIABLES, "HOME": "/tmp", "NVIDIA_VISIBLE_DEVICES": "void"}
_SHM_BYTES = 1 << 30


@dataclass(frozen=True)
class Image:
    """A target that is an image with a Python."""

    connection: Connection
    id: str
    name: str

    def inside(self, mount: Mount) -> str:
        return str(mount.at) if mount.at else f"/imgmatrix/{mount.name}"

    def start(self, launch: Launch) -> Process:
        return Container(self, launch, "python", self.connection.user, _VARIABLES)

    def shell(self, launch: Launch) -> int:
        engine = self.connection
        # The SDK cannot drive a terminal, but the command can.
        if not (command := engine.command):
            raise Error("A shell needs the docker command.", "Install it, or use --engine local.")
        command += ["run", "--rm", "--interactive", "--network=none", f"--shm-size={_SHM_BYTES}"]
        command += [f"--user={engine.user}", f"--label={CONTAINER_LABEL}={namespace()}"]
        command += [f"--group-add={group}" for group in engine.groups]
        if engine.userns:
            command.append(f"--userns={engine.userns}")
        command += ["--security-opt=label=disable", "--entrypoint="]
        if sys.stdin.isatty() and sys.stdout.isatty():
            command.append("--tty")
        command += [f"--env={k}={v}" for k, v in launch.environment(_VARIABLES).items()]
        for target, mount in _binds(self, launch).items():
            command.append(_mount_option(mount, target))
        if launch.mounts:
            command.append(f"--workdir={self.inside(launch.mounts[0])}")
        return subprocess.call([*command, self.name, *launch.args])


def _mount_option(mount: Mount, target: str) -> str:
    """Return the option for `docker run`. Its value is a row of CSV, so the paths are quoted."""
    fields = ["type=bind"]
    for field in (f"source={mount.path.absolute()}", f"target={target}"):
        escaped = field.replace('"', '""')
        fields.append(f'"{escaped}"')
    if not mount.writable:
        fields.append("readonly")
    return f"--mount={','.join(fields)}"


class Container(Process):
    def __init__(
        self, image: Image, launch: Launch, python: str, user: str, defaults: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._engine, self._api = image.connection, image.connection.api
        self._status: int | None = None
        self._removed = threading.Event()
        # Named here, so that it can be removed even if the answer to `create` never arrives.
        self._name = f"{namespace()}-{os.getpid()}-{os.urandom(4).hex()}"
        try:
            _log.debug("create container %s from %s", self._name, image.name)
            # With stdin_open and without detach, the SDK sets StdinOnce. So when our socket closes,
            # the program's input closes too: it exits, and the container removes itself.
            self._api.create_container(
                image.id,
                list(launch.args),
                entrypoint=[python],
                name=self._name,
                user=user,
                working_dir="/tmp",
                stdin_open=True,
                environment=launch.environment(defaults),
                labels={CONTAINER_LABEL: namespace()},
                host_config=_host_config(image, launch),
                use_config_proxy=False,
            )
            # Attached before the start, so that no early output is lost.
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._stream = self._api.attach_socket(self._name, streams)
            self._socket: socket.socket = getattr(self._stream, "_sock", self._stream)
            threading.Thread(target=self._read, daemon=True).start()
            threading.Thread(target=self._await_removal, daemon=True).start()
            _log.debug("start container %s: %s %s", self._name, python, " ".join(launch.args))
            self._api.start(self._name)
        except BaseException as error:
            _remove(image.connection, self._name, force=True)
            if isinstance(error, DOCKER_ERRORS):
                raise tool_error(f"Docker could not start {image.name}: ", explain(error)) from None
            raise

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError, SocketError):
            for stream, data in frames_iter(self._stream, tty=False):
                if stream == STDERR:
                    self._got_errors(data)
                else:
                    self._got_output(data)
        self._got_end()

    def _await_removal(self) -> None:
        """Wait from before the start, because a removed container has no exit status to ask for."""
        with contextlib.suppress(*DOCKER_ERRORS):
            self._status = self._api.wait(self._name, condition="removed")["StatusCode"]
            _log.debug("container %s exited with %s and was removed", self._name, self._status)
        self._removed.set()

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def wait(self, timeout: float) -> int | None:
        self._removed.wait(timeout)
        return self._status

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        if not self._removed.wait(1) or self._status is None:
            _remove(self._engine, self._name, force=True)
            self._removed.wait(20)
        with contextlib.suppress(OSError):
            self._socket.close()


def _binds(image: Image, launch: Launch) -> dict[str, Mount]:
    """Return each mount by its path in the container.

    An older engine leaves writable what is mounted inside a read-only folder, such as a disk of
    data. So each of those is mounted again.
    """
    binds = {image.inside(mount): mount for mount in launch.mounts}
    read_only = {target: mount for target, mount in binds.items() if not mount.writable}
    if not read_only or image.connection.protects_inner_mounts:
        return binds
    writable = [Path(path) for path, options in mount_table().items() if "rw" in options]
    for target, mount in read_only.items():
        folder = mount.path.resolve()
        for path in writable:
            if folder in path.parents and os.path.exists(path):
                binds.setdefault(f"{target}/{path.relative_to(folder)}", Mount("inner", path))
    return binds


def _host_config(image: Image, launch: Launch) -> docker.types.HostConfig:
    return image.connection.api.create_host_config(
        auto_remove=True,
        network_mode="none",
        read_only=True,
        tmpfs={"/tmp": "rw,exec,mode=1777"},
        cap_drop=["ALL"],
        security_opt=image.connection.security,
        group_add=image.connection.groups,
        userns_mode=image.connection.userns,
        mem_limit=launch.memory_bytes,
        memswap_limit=launch.memory_bytes,
        # It counts towards the memory limit, and a loader may keep gigabytes of batches there.
        shm_size=max(_SHM_BYTES, launch.memory_bytes or 0),
        mounts=[
            docker.types.Mount(target, str(mount.path.absolute()), "bind", not mount.writable)
            for target, mount in _binds(image, launch).items()
        ],
        log_config=docker.types.LogConfig(type="none"),
    )


def remove_abandoned(connection: Connection) -> None:
    """Remove containers that never started. Keep new ones: another process may start them."""
    filters = {"label": f"{CONTAINER_LABEL}={namespace()}", "status": "created"}
    for container in connection.api.containers(all=True, filters=filters):
        if time.time() - container["Created"] > 60:
            _remove(connection, container["Id"], force=False)


def _remove(connection: Connection, container: str, force: bool) -> None:
    _log.debug("remove container %s", container)
    with contextlib.suppress(*DOCKER_ERRORS):
        connection.api.remove_container(container, force=force)
