"""A program in a container that is removed however the program or the host ends."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

import docker.errors
import docker.types
from docker.utils.socket import STDERR, SocketError, frames_iter

from harness.engines.docker.connection import Connection
from harness.engines.process import Process
from harness.engines.target import Launch, Mount
from harness.errors import BuildError, Error

CONTAINER_LABEL = "imgmatrix.container"
DOCKER_ERRORS = (docker.errors.DockerException, OSError)
_SCRATCH = "rw,exec,mode=1777"
_SHM_BYTES = 1 << 30


@dataclass(frozen=True)
class Image:
    """An image with a Python, as a target."""

    connection: Connection
    id: str
    name: str
    namespace: str
    user: str
    python: str = "python"

    def inside(self, mount: Mount) -> str:
        return f"/imgmatrix/{mount.name}"

    def start(self, launch: Launch) -> Process:
        return Container(self, launch)

    def shell(self, launch: Launch) -> int:
        # The SDK cannot drive a terminal, and the command can.
        if not (command := self.connection.command):
            raise Error("A shell needs the docker command.", "Install it, or use --engine local.")
        command += ["run", "--rm", "--interactive", "--network=none", f"--user={self.user}"]
        command += [f"--label={CONTAINER_LABEL}={self.namespace}", f"--shm-size={_SHM_BYTES}"]
        command += ["--entrypoint=", *["--tty"] * (sys.stdin.isatty() and sys.stdout.isatty())]
        command += [f"--env={k}={v}" for k, v in launch.environment({"HOME": "/tmp"}).items()]
        for mount in launch.mounts:
            source = str(mount.path.absolute()).replace('"', '""')
            spec = f'type=bind,"source={source}",target={self.inside(mount)}'
            command += [f"--mount={spec}{'' if mount.writable else ',readonly'}"]
        command += [f"--workdir={self.inside(mount)}" for mount in launch.mounts[:1]]
        return subprocess.call([*command, self.name, *launch.args])


class Container(Process):
    def __init__(self, image: Image, launch: Launch) -> None:
        super().__init__()
        self._api = image.connection.api
        self._status: int | None = None
        self._removed = threading.Event()
        self._socket: Any = None
        # Named here, so that it can be removed even if the answer to `create` never arrives.
        self._name = f"{image.namespace}-{os.getpid()}-{os.urandom(4).hex()}"
        try:
            self._create(image, launch)
            # Attached before the start, so that no early output is lost.
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._socket = self._api.attach_socket(self._name, streams)
            threading.Thread(target=self._read, daemon=True).start()
            threading.Thread(target=self._await_removal, daemon=True).start()
            self._api.start(self._name)
        except BaseException as error:
            self._remove()
            if isinstance(error, DOCKER_ERRORS):
                raise BuildError(f"Docker could not start {image.name}: {explain(error)}") from None
            raise

    def _create(self, image: Image, launch: Launch) -> None:
        mounts = [
            docker.types.Mount(image.inside(m), str(m.path.absolute()), "bind", not m.writable)
            for m in launch.mounts
        ]
        limits = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            read_only=True,
            tmpfs={"/tmp": _SCRATCH},
            cap_drop=["ALL"],
            # SELinux would otherwise refuse the mounts, or have the user's files relabelled.
            security_opt=["no-new-privileges", "label=disable"],
            mem_limit=launch.memory_bytes,
            memswap_limit=launch.memory_bytes,
            shm_size=_SHM_BYTES,
            mounts=mounts,
            log_config=docker.types.LogConfig(type="none"),
        )
        # With stdin_open and without detach the SDK sets StdinOnce: when our socket closes, so
        # does the program's input, and then it exits and the container removes itself.
        self._api.create_container(
            image.id,
            list(launch.args),
            entrypoint=[image.python],
            name=self._name,
            user=image.user,
            working_dir="/tmp",
            stdin_open=True,
            environment=launch.environment({"HOME": "/tmp"}),
            labels={CONTAINER_LABEL: image.namespace},
            host_config=limits,
            use_config_proxy=False,
        )

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError, SocketError):
            for stream, data in frames_iter(self._socket, tty=False):
                (self._got_errors if stream == STDERR else self._got_output)(data)
        self._got_end()

    def _await_removal(self) -> None:
        """Asked from the start: once a container has removed itself, its status is gone."""
        with contextlib.suppress(*DOCKER_ERRORS):
            self._status = self._api.wait(self._name, condition="removed")["StatusCode"]
        self._removed.set()

    @property
    def _connection(self) -> socket.socket:
        connection: socket.socket = getattr(self._socket, "_sock", self._socket)
        return connection

    def write(self, data: bytes) -> None:
        self._connection.sendall(data)

    def wait(self, timeout: float) -> int | None:
        self._removed.wait(timeout)
        return self._status

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        if not self._removed.wait(1) or self._status is None:
            self._remove()
            self._removed.wait(20)
        with contextlib.suppress(OSError):
            self._connection.close()

    def _remove(self) -> None:
        with contextlib.suppress(*DOCKER_ERRORS):
            self._api.remove_container(self._name, force=True)


def explain(error: BaseException) -> str:
    """The daemon's own words, without the SDK's wrapping."""
    return str(getattr(error, "explanation", None) or error)
