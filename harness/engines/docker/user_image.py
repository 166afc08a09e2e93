"""An image of the user's, as a target. It runs with its own variables, as its own user."""

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import docker.errors

from harness.engines.docker.connection import connect
from harness.engines.docker.container import Image
from harness.engines.docker.engine import DockerEngine
from harness.engines.local.interpreter import undisturbed
from harness.engines.process import Process
from harness.engines.python_check import TooOldError, check_python
from harness.engines.target import Launch, Variables
from harness.errors import BuildError, InputError
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.progress import Progress

_START_SECONDS = 120


@dataclass(frozen=True)
class UserImage(Image):
    variables: Variables = field(default_factory=dict)
    # It is never run, since it may well start the user's training.
    entrypoint: Sequence[str] = ()
    own_user: str = ""

    def start(self, launch: Launch) -> Process:
        cells_only = dict.fromkeys(Launch(()).environment({"HOME": ""}))
        variables = {**cells_only, **self.variables, **launch.variables}
        # The container has no capabilities, so even its root cannot read a private folder of ours.
        public = all(mount.path.stat().st_mode & stat.S_IROTH for mount in launch.mounts)
        image = replace(self, user=self.own_user) if public else self
        return Image.start(image, replace(launch, variables=variables))


def find_pythons(name: str, python: str | None) -> list[UserImage]:
    connection = connect("run `imgmatrix doctor` inside the container")
    quiet = Progress()
    return _pythons(
        DockerEngine(connection, Downloads(Cache.default(), quiet), quiet), name, python
    )


def require_image(engine: DockerEngine, name: str) -> Image:
    try:
        image = engine.image(name)
    except (docker.errors.APIError, docker.errors.NullResource):
        image = None
    if image is None:
        raise InputError(
            f"Docker has no image '{name}', and imgmatrix pulls nothing.",
            "See `docker images`, or fetch it with `docker pull`.",
        )
    return image


def as_cell(engine: DockerEngine, name: str, python: str) -> UserImage:
    reasons = []
    for image in _pythons(engine, name, python):
        try:
            if (fault := check_python(image, [], _START_SECONDS)) is None:
                return image
            reasons.append(f"it {fault}")
        except (BuildError, TooOldError) as error:
            reasons.append(error.cause)
    raise BuildError(
        f"no Python 3.8 or newer starts in {name}: {reasons[0]}",
        f"Name its interpreter, as in  {{image: {name}, python: /opt/conda/bin/python}}",
    )


def _pythons(engine: DockerEngine, name: str, python: str | None) -> list[UserImage]:
    """The image, once for each name that its interpreter may have, the likeliest first."""
    image, connection = require_image(engine, name), engine.connection
    config = connection.api.inspect_image(image.id).get("Config") or {}
    own = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
    variables = {**undisturbed(own, Path(config.get("WorkingDir") or "/")), "TMPDIR": "/tmp"}
    entrypoint = config.get("Entrypoint") or []
    same = (connection, image.id, name, image.namespace, image.user)
    command = [*entrypoint, *(config.get("Cmd") or ())]
    named = [word for word in command[:1] if re.fullmatch(r"(.*/)?python(3[.\d]*)?", word)]
    if named:
        entrypoint = []
    return [
        UserImage(*same, program, variables, entrypoint, config.get("User", ""))
        for program in dict.fromkeys([python] if python else [*named, "python", "python3"])
    ]
