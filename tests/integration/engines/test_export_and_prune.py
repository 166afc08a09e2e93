"""`export` and `prune`, with plain Docker."""

import io
import json
import os
import subprocess

import docker
import pytest
from support import ROOT

pytestmark = pytest.mark.docker

AWKWARD = """it's "$HOME" \\ `x` # y"""


@pytest.fixture
def client():
    """Images that a test names `scratch-PID:...` are removed after it."""
    client = docker.from_env()
    yield client
    for image in client.images.list(scratch("*")):
        for tag in image.tags:
            if tag.startswith(scratch("")):
                client.images.remove(tag)


def scratch(tag):
    return f"scratch-{os.getpid()}:{tag}"


def proof_in(image):
    code = (
        "import json, os; from harness.probe.proof.libraries import prove;"
        "print(json.dumps({**prove(), 'env': dict(os.environ)}))"
    )
    mount = ["--volume", f"{ROOT / 'harness'}:/probe/harness:ro", "--workdir", "/probe"]
    command = ["docker", "run", "--rm", "--network=none", *mount, image, "python", "-c", code]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_an_export_rebuilds_the_cell_with_plain_docker(project, client):
    env = json.dumps({"mine": {"TEXT": AWKWARD, "MALLOC_TRIM_THRESHOLD_": None}})
    axes = f"pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0, env: {env}"
    project.matrix(f"axes: {{{axes}}}\nsuites: []")
    (cell,) = project.json("build")["cells"]
    for name, base in (("plain", []), ("based", ["--base", scratch("plain")])):
        project.run("export", cell["id"], "-o", name, *base)
        command = ["docker", "build", "--quiet", "--network=none", "--tag", scratch(name), name]
        subprocess.run(command, cwd=project.folder, check=True, capture_output=True)
        proof = proof_in(scratch(name))
        assert {key: proof.get(key) for key in cell["loaded"]} == cell["loaded"]
        assert proof["env"]["TEXT"] == AWKWARD
        assert proof["env"]["MALLOC_MMAP_THRESHOLD_"] == str(32 << 20)
        assert "MALLOC_TRIM_THRESHOLD_" not in proof["env"]
    assert f"FROM {scratch('plain')}\n" in (project.folder / "based/Dockerfile").read_text()
    assert "already exists" in project.run("export", "*", "-o", "plain", status=2).stderr


def test_prune_frees_only_what_is_ours(project, client):
    namespace = f"prune{os.getpid()}"
    env = {"IMGMATRIX_NAMESPACE": namespace, "IMGMATRIX_CACHE": str(project.folder / "shared")}
    theirs = project.write("shared/files/theirs.txt", "not ours")
    project.matrix("axes: {pillow: [pillow==13.0.0, pillow==12.1.1]}\nsuites: []")
    kept, unused = (cell["image"] for cell in project.json("build", env=env)["cells"])
    dockerfile = io.BytesIO(f"FROM {kept}\nLABEL mine=1".encode())
    client.images.build(fileobj=dockerfile, tag=scratch("derived"), rm=True)

    def ours():
        return {tag for image in client.images.list(f"{namespace}-*") for tag in image.tags}

    try:
        before = ours()
        assert set(project.json("prune", "--dry-run", env=env)["images"]) == before == ours()
        project.write("matrix.yaml", "axes: {pillow: pillow==13.0.0}\nsuites: []")
        assert project.json("prune", "--unused", env=env)["images"] == [unused]
        assert "Building" not in project.run("build", env=env).stderr
    finally:
        project.run("prune", env=env)
    assert ours() == set()
    assert client.images.get(scratch("derived"))
    assert theirs.exists()
    assert not list(project.folder.glob("shared/imgmatrix-1/files/*"))
