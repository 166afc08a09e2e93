"""The Docker engine: each layer is an image, tagged by its content and labelled as ours."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, cast

import docker.errors

from harness.engines.build.engine import Engine, Layer
from harness.engines.build.pillow import failed_build
from harness.engines.docker import context
from harness.engines.docker.connection import Connection
from harness.engines.docker.container import CONTAINER_LABEL, DOCKER_ERRORS, Image, explain
from harness.errors import InputError
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.locking.recipe import Recipe
from harness.progress import Progress
from harness.shipped import shipped

IMAGE_LABEL = "imgmatrix.image"
_BUILD_SECONDS = 3600


class DockerEngine(Engine):
    name = "docker"

    def __init__(self, connection: Connection, downloads: Downloads, progress: Progress) -> None:
        super().__init__(downloads, progress)
        self.connection = connection
        self._api = connection.api
        self._info = connection.info
        self._namespace = os.environ.get("IMGMATRIX_NAMESPACE") or "imgmatrix"
        if not re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", self._namespace):
            raise InputError(
                f"IMGMATRIX_NAMESPACE is {self._namespace!r}, which cannot begin an image's name.",
                "Use lower-case letters, digits and dashes.",
            )

    def storage(self) -> Path | None:
        root = Path(self._info.get("DockerRootDir") or "")
        return root if root.is_absolute() and os.path.isdir(root) else None

    def tag(self, layer: Layer) -> str:
        return f"{self._namespace}-{layer.kind}:{layer.key}"

    def image(self, name: str) -> Image | None:
        try:
            found = self._api.inspect_image(name)
        except docker.errors.NotFound:
            return None
        # Under a rootless engine, the container's root is the caller.
        rootless = any("rootless" in option for option in self._info.get("SecurityOptions") or [])
        user = "0:0" if rootless or self._info.get("Rootless") else f"{os.getuid()}:{os.getgid()}"
        return Image(self.connection, found["Id"], name, self._namespace, user)

    def image_id(self, name: str) -> str | None:
        with contextlib.suppress(docker.errors.APIError):
            return str(self._api.inspect_image(name)["Id"])
        return None

    def sweep(self) -> None:
        """A container that never started cannot remove itself. A young one may be about to."""
        filters = {"label": f"{CONTAINER_LABEL}={self._namespace}", "status": "created"}
        for container in self._api.containers(all=True, filters=filters):
            if time.time() - container["Created"] > 60:
                with contextlib.suppress(*DOCKER_ERRORS):
                    self._api.remove_container(container["Id"])

    def own_images(self) -> list[str]:
        """Children first. An image built on one of ours inherits the label, but not the name."""
        images = self._api.images(filters={"label": f"{IMAGE_LABEL}={self._namespace}"})
        # Podman puts a host and a folder before each name.
        tags = [t.rpartition("/")[2] for image in images for t in image.get("RepoTags") or []]
        return [
            tag
            for kind in ("cell", "stack", "toolchain")
            for tag in tags
            if re.fullmatch(rf"{self._namespace}-{kind}:[0-9a-f]{{16}}", tag)
        ]

    def remove_image(self, name: str) -> str | None:
        """It is never forced, so what a container or another image uses stays."""
        try:
            self._api.remove_image(name)
        except docker.errors.APIError as error:
            return explain(error)
        return None

    def _base(self, recipe: Recipe) -> Sequence[File]:
        return recipe.base

    def _salt(self, kind: str) -> str:
        lines = _dockerfile(kind).read_text(encoding="utf-8").splitlines()
        return "\n".join(line for line in lines if not line.startswith("#"))

    def _find(self, layer: Layer) -> Image | None:
        return self.image(self.tag(layer))

    def _create(self, layer: Layer) -> None:
        with tempfile.TemporaryDirectory(dir=self.cache.folder("scratch")) as folder:
            archive = Path(folder, "layer.tar")
            context.write_archive(layer, self.downloads, archive)
            dockerfile = _dockerfile("based" if layer.base_image else layer.kind)
            self._build(layer, {"Dockerfile": dockerfile, "layer.tar": archive})

    def _build(self, layer: Layer, files: dict[str, Path]) -> None:
        log = self.cache.log(f"{layer.kind}-{layer.key}")
        arguments = (
            {"STACK": self.tag(layer.parent)} if layer.parent else {"NAMESPACE": self._namespace}
        )
        if layer.base_image:
            arguments["BASE"] = self.image_id(layer.base_image) or ""
        failed = False
        with log.open("w", encoding="utf-8") as out:
            try:
                for event in self._api.build(
                    fileobj=cast(IO[bytes], context.stream(files)),
                    custom_context=True,
                    tag=self.tag(layer),
                    buildargs=arguments,
                    network_mode="none",
                    nocache=True,
                    forcerm=True,
                    rm=True,
                    decode=True,
                    timeout=_BUILD_SECONDS,
                    use_config_proxy=False,
                ):
                    out.write(event.get("stream") or event.get("error") or "")
                    failed |= "error" in event
            except DOCKER_ERRORS as error:
                out.write(f"\n{explain(error)}\n")
                failed = True
        if failed:
            raise failed_build(f"Docker could not build {layer.title}", log)


def _dockerfile(kind: str) -> Path:
    return shipped("docker") / f"{kind}.Dockerfile"
