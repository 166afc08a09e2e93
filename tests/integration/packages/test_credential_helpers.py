"""A build reads no registry, so it must not depend on the user's logins."""

import io
import json
import os

import docker
import pytest

from harness.engines.build.engine import Layer
from harness.engines.docker.build import DockerEngine
from harness.engines.docker.connection import connect
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.progress import Progress

pytestmark = pytest.mark.docker


def test_a_build_calls_no_credential_helper(tmp_path, monkeypatch):
    helper, calls = tmp_path / "docker-credential-expired", tmp_path / "calls"
    helper.write_text(f"#!/bin/sh\necho $1 >> '{calls}'\necho 'the login has expired'\nexit 1\n")
    helper.chmod(0o755)
    config = {"credsStore": "expired", "credHelpers": {"registry.invalid": "missing"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("IMGMATRIX_NAMESPACE", f"logins{os.getpid()}")

    with pytest.raises(docker.credentials.StoreError, match="expired"):
        docker.from_env().api.build(fileobj=io.BytesIO(b"FROM scratch"))
    calls.unlink()

    engine = DockerEngine(connect(""), Downloads(Cache(tmp_path), Progress()), Progress())
    layer = Layer("toolchain", "a layer", (), lambda folder, *_: folder.mkdir(parents=True), "")
    image = engine._ensure(layer)
    assert engine.remove_image(image.name) is None
    assert not calls.exists()
