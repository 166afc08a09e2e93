"""Run Python in a user's own image, with the image's variables and as the image's user."""

import re
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import docker.errors

from harness.engines.docker.connection import Connection, connect
from harness.engines.docker.run import Container, Image
from harness.engines.process import Process
from harness.engines.target import Launch, first_python, user_overrides
from harness.errors import BuildError, InputError

_START_SECONDS = 120


@dataclass(frozen=True)
class UserImage(Image):
    python: str
    user: str
    variables: Mapping[str, str]
    # It is never run, because it may start the user's training.
    entrypoint: Sequence[str]

    def start(self, launch: Launch) -> Process:
        # The container has no capabilities, so even its root cannot read a private folder of ours.
        public = all(mount.path.stat().st_mode & stat.S_IROTH for mount in launch.mounts)
        user = self.user if public else self.connection.user
        return Container(self, launch, self.python, user, self.variables)


def find_pythons(
    name: str, python: str | None, connection: Connection | None = None
) -> list[UserImage]:
    """Return the image once for each name that its Python may have, the most likely first."""
    connection = connection or connect("run `imgmatrix doctor` inside the container")
    try:
        image = connection.api.inspect_image(name)
    except (docker.errors.APIError, docker.errors.NullResource):
        raise InputError(
            f"Docker has no image '{name}', and imgmatrix pulls nothing.",
            "See `docker images`, or fetch it with `docker pull`.",
        ) from None
    config = image.get("Config") or {}
    own = {}
    for entry in config.get("Env") or ():
        variable, _, value = entry.partition("=")
        own[variable] = value
    variables = {**user_overrides(own, Path(config.get("WorkingDir") or "/")), "TMPDIR": "/tmp"}
    entrypoint, user = config.get("Entrypoint") or [], config.get("User", "")
    command = [*entrypoint, *(config.get("Cmd") or ())]
    programs = ["python", "python3"]
    if command and re.fullmatch(r"(.*/)?python(3[.\d]*)?", command[0]):
        programs.insert(0, command[0])
        entrypoint = []
    if python:
        programs = [python]
    return [
        UserImage(connection, image["Id"], name, program, user, variables, entrypoint)
        for program in dict.fromkeys(programs)
    ]


def first_working(images: Sequence[UserImage]) -> UserImage:
    name = images[0].name
    try:
        return first_python(images, _START_SECONDS)[0]
    except BuildError as error:
        raise BuildError(
            f"no Python 3.8 or newer starts in {name}: {error.cause}",
            f"Name its interpreter, as in  {{image: {name}, python: /opt/conda/bin/python}}",
        ) from None
