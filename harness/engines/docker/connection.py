"""Find a container engine: the one that the Docker CLI would use, a rootless one, or Podman."""

import atexit
import os
import re
import shutil
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.engines.host import read_text
from harness.errors import Error, InputError

if TYPE_CHECKING:
    from docker import APIClient

SYSTEM_SOCKETS = {"docker": "/var/run/docker.sock", "podman": "/run/podman/podman.sock"}
_SERVICE_SECONDS = 30
# Each container holds one connection for as long as it lives.
_CLIENT = {"timeout": 120, "max_pool_size": 256}


class Connection:
    def __init__(self, api: "APIClient", address: str | None) -> None:
        """`address` is None if the user's own settings chose the engine."""
        self.api, self.address = api, address
        info = api.info()
        self.system, self.machine = str(info.get("OSType")), str(info.get("Architecture"))
        data_root = Path(info.get("DockerRootDir") or "")
        self.identity = [str(info.get("Name")), str(data_root), address or api.base_url]
        options = " ".join(info.get("SecurityOptions") or [])
        rootless = "rootless" in options or info.get("Rootless")
        self.is_snap = data_root.is_relative_to("/var/snap")
        # The folder that holds the images. A rootless or snap engine has a containerd of its own.
        self.root_folder = data_root if rootless or self.is_snap else _images_in(info, data_root)
        # Containers run as the caller. Under a rootless engine, their root is the caller.
        self.user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self.groups = [] if rootless else [str(group) for group in os.getgroups()]
        # With userns-remap, the caller's uid would be another user's on the host.
        self.userns = "host" if "name=userns" in options else None
        # SELinux would otherwise refuse the mounts, or have the user's files relabelled.
        self.security = ["label=disable"]
        # With this option, the snap's AppArmor profile lets no program start.
        if not self.is_snap:
            self.security.append("no-new-privileges")
        # Read-only covers the mounts inside a folder only from Docker 25, on Linux 5.12.
        engine, kernel = (_release(info.get(key)) for key in ("ServerVersion", "KernelVersion"))
        self.protects_inner_mounts = engine >= [25] and kernel >= [5, 12]

    @property
    def is_podman(self) -> bool:
        parts = self.api.version().get("Components") or ()
        return any("Podman" in part.get("Name", "") for part in parts)

    @property
    def command(self) -> list[str]:
        """Return the command line for the same engine, or [] if no client is installed."""
        if self.is_podman and shutil.which("podman"):
            return ["podman"]
        named = ["--host", self.address] if self.address else []
        return ["docker", *named] if shutil.which("docker") else []


def _release(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))[:2]]


def _images_in(info: Mapping[str, Any], data_root: Path) -> Path:
    """Return containerd's folder if it stores the images, as it does by default from Docker 29."""
    in_containerd = "io.containerd.snapshotter" in str(info.get("DriverStatus"))
    # Without a system service, Docker starts a containerd that keeps its files under data-root.
    is_dockers = "/docker/containerd/" in (info.get("Containerd") or {}).get("Address", "")
    if not in_containerd or is_dockers:
        return data_root
    settings = tomllib.loads(read_text("/etc/containerd/config.toml"))
    return Path(settings.get("root") or "/var/lib/containerd")


def engine_installed() -> bool:
    named = any(map(os.environ.get, ("DOCKER_HOST", "DOCKER_CONTEXT")))
    return named or any(map(shutil.which, ("docker", "podman"))) or any(_sockets())


def connect(alternative: str) -> Connection:
    """Connect to the engine that the user has named, or else to the first one that answers.

    `alternative` tells the user how to work without an engine.
    """
    import docker

    problems, denied = [], False
    try:
        addresses = [None] if _is_named() else _addresses()
        for address in addresses:
            try:
                if address:
                    api = docker.APIClient(address, **_CLIENT)  # type: ignore[arg-type]
                else:
                    api = docker.from_env(**_CLIENT).api  # type: ignore[arg-type]
                return Connection(api, address)
            except (docker.errors.DockerException, OSError) as error:
                problems.append(f"{explain(error)} at {address}" if address else explain(error))
                denied |= _is_denied(error)
    except Error as error:
        problems.append(error.cause)
    cause = "; ".join(problems) or f"there is no socket at {SYSTEM_SOCKETS['docker']}"
    fix = "Start it (`sudo systemctl start docker`), or check DOCKER_HOST and `docker context ls`"
    if denied:
        fix = "Join the docker group (`sudo usermod -aG docker $USER`) and log in again"
    elif not engine_installed():
        fix = "Install Docker Engine or Podman"
    raise Error(f"Cannot reach the Docker engine: {cause}", f"{fix}. Or {alternative}.")


def explain(error: BaseException) -> str:
    """Return the daemon's own message, without what the SDK adds."""
    return str(getattr(error, "explanation", None) or error)


def _is_denied(error: BaseException) -> bool:
    cause = error.__context__
    return isinstance(error, PermissionError) or (cause is not None and _is_denied(cause))


def namespace() -> str:
    """Return the prefix of our images' and containers' names. It is also their label."""
    name = os.environ.get("IMGMATRIX_NAMESPACE") or "imgmatrix"
    if not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name):
        raise InputError(
            f"IMGMATRIX_NAMESPACE is {name!r}, which cannot begin an image's name.",
            "Use lower-case letters, digits and dashes.",
        )
    return name


def _is_named() -> bool:
    from docker.context.api import ContextAPI
    from docker.context.config import get_current_context_name

    context = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if os.environ.get("DOCKER_HOST"):
        return True
    # The SDK would fall back to the default engine silently.
    if ContextAPI.get_context(context) is None:
        raise Error(f"there is no Docker context {context!r}")
    return bool(context != "default")


def _sockets() -> Iterator[str]:
    own = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    paths = (SYSTEM_SOCKETS["docker"], f"{own}/docker.sock", f"{own}/podman/podman.sock")
    return filter(os.path.exists, (*paths, SYSTEM_SOCKETS["podman"]))


def _addresses() -> Iterator[str]:
    yield from (f"unix://{path}" for path in _sockets())
    if shutil.which("podman"):
        yield _podman_service()


def _podman_service() -> str:
    """Start a private API service, as Podman has no daemon. It ends when this process does."""
    folder = Path(tempfile.mkdtemp(prefix="imgmatrix-"))
    address, log = f"unix://{folder}/podman.sock", folder / "log"
    script = 'podman system service --time=0 "$1" 2>"$2/log" & read -r _; kill $!; wait; rm -r "$2"'
    service = subprocess.Popen(
        ["sh", "-c", script, "sh", address, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(service.communicate)
    deadline = time.monotonic() + _SERVICE_SECONDS
    while not (folder / "podman.sock").exists():
        said = log.read_text(errors="replace").strip() if log.exists() else ""
        if "Error" in said or time.monotonic() > deadline:
            raise Error(f"Podman's service did not start: {said[-500:] or 'it printed no error'}")
        time.sleep(0.05)
    return address
