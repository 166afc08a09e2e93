"""The Docker engine against a daemon that only records what it is asked."""

import errno
import hashlib
import io
import json
import logging
import tarfile
from types import SimpleNamespace

import docker
import pytest

from harness.engines.build.engine import Layer
from harness.engines.choose import choose_engine
from harness.engines.docker.build import DockerEngine
from harness.engines.docker.connection import connect
from harness.engines.host import DiskFullError
from harness.errors import BuildError, Error, InputError
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.progress import Progress

STACK_IMAGE = {
    "Id": "sha256:stack",
    "Os": "linux",
    "Architecture": "amd64",
    "Config": {"Env": ["PATH=/opt/cell/bin"], "Labels": {"imgmatrix.image": "imgmatrix"}},
    "RootFS": {"Layers": ["sha256:below"]},
}


def write_marker(folder, prefix, parent_prefix):
    folder.mkdir(parents=True)
    (folder / "marker").write_text("x")


STACK = Layer("stack", "a stack", (), write_marker, "")
CELL = Layer("cell", "a cell", (), write_marker, "", parent=STACK)


def unpack(chunks):
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


class Daemon:
    def __init__(self):
        self.images = {f"imgmatrix-stack:{STACK.key}": STACK_IMAGE}
        self.loaded = self.built = self.refusal = self.build_error = None

    def containers(self, **query):
        return []

    def inspect_image(self, name):
        if name not in self.images:
            raise docker.errors.NotFound(name)
        return self.images[name]

    def load_image(self, chunks):
        self.loaded = unpack(chunks)
        if self.refusal == "status":
            raise docker.errors.APIError("a layer is missing")
        if self.refusal == "event":
            return [{"error": "a layer is missing"}]
        (tag,) = json.loads(self.loaded["manifest.json"])[0]["RepoTags"]
        self.images[tag] = {"Id": "loaded"}
        return [{"stream": "Loaded"}]

    def build(self, fileobj, tag, **options):
        self.built = unpack(fileobj)
        if self.build_error:
            return [{"error": self.build_error}]
        self.images[tag] = {"Id": "built"}
        return [{"stream": "Built"}]


@pytest.fixture
def daemon():
    return Daemon()


@pytest.fixture
def ensure(daemon, tmp_path, monkeypatch):
    monkeypatch.delenv("IMGMATRIX_NAMESPACE", raising=False)
    connection = SimpleNamespace(
        api=daemon, address=None, system="linux", machine="amd64", root_folder=tmp_path
    )
    return DockerEngine(connection, Downloads(Cache(tmp_path), Progress()), Progress())._ensure


def test_a_cell_is_loaded_onto_its_stack_without_a_build(daemon, ensure):
    assert (ensure(CELL).id, daemon.built) == ("loaded", None)
    config = json.loads(daemon.loaded["config.json"])
    own = hashlib.sha256(daemon.loaded["layer.tar"]).hexdigest()
    assert config["rootfs"]["diff_ids"] == ["sha256:below", f"sha256:{own}"]
    assert config["config"] == STACK_IMAGE["Config"]


@pytest.mark.parametrize("refusal", ["status", "event"])
def test_an_engine_that_refuses_the_load_builds_the_same_layer(daemon, ensure, refusal):
    daemon.refusal = refusal
    assert ensure(CELL).id == "built"
    assert daemon.built["layer.tar"] == daemon.loaded["layer.tar"]


def test_each_image_build_is_logged(daemon, ensure, caplog):
    caplog.set_level(logging.DEBUG, "harness")
    daemon.images.clear()
    ensure(STACK)
    assert f"build image imgmatrix-stack:{STACK.key}: a stack" in caplog.messages


@pytest.mark.parametrize(
    ("said", "kind"), [("write x: no space left on device", DiskFullError), ("no", BuildError)]
)
def test_a_full_disk_has_its_own_type(daemon, ensure, said, kind):
    daemon.refusal, daemon.build_error = "event", said
    with pytest.raises(BuildError, match=said) as caught:
        ensure(CELL)
    assert caught.type is kind


@pytest.mark.parametrize(
    ("number", "advice"), [(errno.EACCES, "docker group"), (errno.ENOENT, "Start it")]
)
def test_the_advice_follows_the_type_of_the_sockets_error(monkeypatch, tmp_path, number, advice):
    def from_env(**options):
        try:
            raise OSError(number, "in another language")
        except OSError as error:
            raise docker.errors.DockerException("no answer") from error

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/docker.sock")
    monkeypatch.setattr(docker, "from_env", from_env)
    with pytest.raises(Error) as caught:
        connect("do without")
    assert advice in caught.value.next_step


def test_an_unknown_engine_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'docker'"):
        choose_engine("dokcer", Downloads(Cache(tmp_path), Progress()), Progress())
