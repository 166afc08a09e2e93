"""Which engine is chosen when Docker does not answer."""

import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.glob("cache/*/files/*")), "something was downloaded"


def test_a_docker_that_does_not_answer_is_not_replaced_silently(cache, project):
    project.matrix("axes: {pillow: pillow==13.0.0}")
    env = {"DOCKER_HOST": f"unix://{project.folder}/none.sock"}
    message = project.json("run", status=3, env=env, engine=False)["error"]["message"]
    assert "Cannot reach the Docker engine" in message
    assert "--engine local" in message
