"""Build each layer as an image, with a hash of its content as the tag."""

import contextlib
import json
import logging
import os
import re
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, cast

import docker.errors

from harness.engines.build.engine import Engine, Layer
from harness.engines.build.running import failed_build
from harness.engines.docker.archive import stream, write_archive
from harness.engines.docker.connection import Connection, explain, namespace
from harness.engines.docker.run import DOCKER_ERRORS, Image, remove_abandoned
from harness.errors import Error
from harness.packages.cache import file_sha256
from harness.packages.download import Downloads
from harness.platforms import cell_platform
from harness.progress import Progress
from harness.redaction import redact
from harness.shipped import shipped

_log = logging.getLogger(__name__)

IMAGE_LABEL = "imgmatrix.image"
_BUILD_SECONDS = 3600


class DockerEngine(Engine):
    name = "docker"
    has_base = True

    def __init__(self, connection: Connection, downloads: Downloads, progress: Progress) -> None:
        super().__init__(downloads, progress)
        self.connection, self._api, self._namespace = connection, connection.api, namespace()
        wanted, system, machine = cell_platform(), connection.system, connection.machine
        if system != "linux" or machine not in (wanted.machine, wanted.docker_name):
            raise Error(
                f"The Docker engine runs {system} on {machine}.",
                f"Use one on Linux on {wanted.title}. Or run without containers: --engine local.",
            )
        if connection.address and connection.is_podman:
            progress.say("Podman runs the cells.")
        root = connection.root_folder
        self.storage = root if root.is_absolute() and os.path.isdir(root) else None
        remove_abandoned(connection)
        # For each build, the SDK would call every credential helper, and fail if one does. It has
        # no option against that. No build of ours reads a registry.
        self._api._set_auth_headers = lambda headers: None  # type: ignore[attr-defined]

    def tag(self, layer: Layer) -> str:
        return f"{self._namespace}-{layer.kind}:{layer.key}"

    def image_id(self, name: str) -> str | None:
        with contextlib.suppress(docker.errors.APIError):
            return str(self._api.inspect_image(name)["Id"])
        return None

    def own_images(self) -> list[str]:
        """List our tags, children first. A user's image may inherit the label, but not the name."""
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
        _log.debug("remove image %s", name)
        try:
            self._api.remove_image(name)
        except docker.errors.APIError as error:
            return explain(error)
        return None

    def _key_input(self, kind: str) -> str:
        lines = _dockerfile(kind).read_text(encoding="utf-8").splitlines()
        return "\n".join(line for line in lines if not line.startswith("#"))

    def _find(self, layer: Layer) -> Image | None:
        tag = self.tag(layer)
        with contextlib.suppress(docker.errors.NotFound):
            return Image(self.connection, self._api.inspect_image(tag)["Id"], tag)
        return None

    def _create(self, layer: Layer) -> None:
        with tempfile.TemporaryDirectory(dir=self.cache.folder("scratch")) as folder:
            archive = Path(folder, "layer.tar")
            write_archive(layer, self.downloads, archive)
            _log.debug("build image %s: %s", self.tag(layer), layer.title)
            if not (layer.parent and self._load(layer, layer.parent, archive)):
                self._build(layer, archive)

    def _load(self, layer: Layer, parent: Layer, archive: Path) -> bool:
        """Add the layer to its parent with `docker load`. Return False if the engine refuses.

        The result is that of the Dockerfile, but a build compares every file of the stack to find
        the new ones, which takes seconds. The parent's layers are named and not sent, which not
        every engine accepts.
        """
        tag, image = self.tag(layer), self._api.inspect_image(self.tag(parent))
        below, now = image["RootFS"]["Layers"], {"created": datetime.now(UTC).isoformat()}
        config = {
            **now,
            "history": [now] * (len(below) + 1),
            "os": image["Os"],
            "architecture": image["Architecture"],
            "config": image["Config"],
            "rootfs": {"type": "layers", "diff_ids": [*below, f"sha256:{file_sha256(archive)}"]},
        }
        manifest = {"Config": "config.json", "RepoTags": [tag], "Layers": [*below, archive.name]}
        archive.with_name("config.json").write_text(json.dumps(config), encoding="utf-8")
        archive.with_name("manifest.json").write_text(json.dumps([manifest]), encoding="utf-8")
        try:
            answer = str(list(self._api.load_image(stream(archive.parent))))
        except DOCKER_ERRORS as error:
            answer = explain(error)
        _log.debug("load image %s: %s", tag, answer)
        return self._find(layer) is not None

    def _build(self, layer: Layer, archive: Path) -> None:
        dockerfile = _dockerfile("based" if layer.base_image else layer.kind)
        shutil.copyfile(dockerfile, archive.with_name("Dockerfile"))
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
                    fileobj=cast(IO[bytes], stream(archive.parent)),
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
                    out.write(redact(event.get("stream") or event.get("error") or ""))
                    if "error" in event:
                        failed = True
            except DOCKER_ERRORS as error:
                out.write(f"\n{redact(explain(error))}\n")
                failed = True
        if failed:
            raise failed_build(f"Docker could not build {layer.title}", log)


def _dockerfile(kind: str) -> Path:
    return shipped("docker") / f"{kind}.Dockerfile"
