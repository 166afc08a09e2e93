"""doctor on images: how it enters them, and its checks of torch."""

import io
import os
import tarfile
import zipfile

import docker
import pytest

from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.indexes.pypi import PyPI
from harness.progress import Progress

pytestmark = pytest.mark.docker

SITE = "/opt/cell/lib/python3.11/site-packages"


def cell_image(project, torch="none", packages=()):
    project.matrix(
        f"{{axes: {{torch: [{torch}], pillow: [13.0.0]}}, packages: {list(packages)}, suites: []}}"
    )
    return project.json("build")["cells"][0]["image"]


@pytest.fixture(scope="module")
def plain(new_project):
    return cell_image(new_project())


@pytest.fixture(scope="module")
def with_torch(new_project):
    return cell_image(new_project(), "2.13.0")


@pytest.fixture
def derive():
    """Builds an image on another, with these files in its context, and removes it afterwards."""
    client, tags = docker.from_env(timeout=600), []

    def build(parent, *lines, files=None):
        context = io.BytesIO()
        dockerfile = "\n".join([f"FROM {parent}", *lines]).encode()
        with tarfile.open(fileobj=context, mode="w") as tar:
            for name, data in {"Dockerfile": dockerfile, **(files or {})}.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        context.seek(0)
        tags.append(f"imgmatrix-test-doctor:{os.urandom(4).hex()}")
        client.images.build(
            fileobj=context, custom_context=True, tag=tags[-1], rm=True, network_mode="none"
        )
        return tags[-1]

    yield build
    for tag in tags:
        client.images.remove(tag)


def kinds(found):
    return [problem["kind"] for problem in found["problems"]]


def test_an_image_has_its_own_variables_and_not_ours(project, plain, derive):
    assert project.json("doctor", "--image", plain, env={"JSIMD_FORCENONE": "1"})["problems"] == []
    found = project.json("doctor", "--image", derive(plain, "ENV JSIMD_FORCENONE=1"), status=1)
    assert kinds(found) == ["jpeg-no-simd"]


def test_an_image_with_only_python3_and_an_entrypoint(project, plain, derive):
    image = derive(
        plain,
        "RUN rm /opt/cell/bin/python /opt/stack/bin/python",
        'ENTRYPOINT ["/bin/sh", "-c", "exit 7"]',
    )
    found = project.json("doctor", "--image", image)
    assert (found["executable"], found["loaded"]["pillow"]) == ("/opt/cell/bin/python3", "13.0.0")
    assert "was not run" in found["notes"][-1]["message"]


def test_an_image_whose_python_is_not_on_its_path(project, plain, derive):
    image = derive(plain, "ENV PATH=/bin")
    assert (
        "No Python 3.8 or newer starts" in project.run("doctor", "--image", image, status=2).stderr
    )
    found = project.json("doctor", "--image", image, "--python", "/opt/cell/bin/python")
    assert found["loaded"]["pillow"] == "13.0.0"


@pytest.mark.parametrize("name", ["imgmatrix-test-doctor:absent", "Not A Name", ""])
def test_an_image_that_does_not_exist(project, name):
    found = project.json("doctor", "--image", name, status=2)
    assert "Docker has no image" in found["error"]["message"]


def test_a_working_torch(project, with_torch):
    found = project.json("doctor", "--image", with_torch, "--timeout", "5m")
    assert (found["problems"], found["notes"]) == ([], [])
    assert (found["loaded"]["torch"], found["loaded"]["torchvision"]) == ("2.13.0", "0.28.0")


def test_a_torchvision_for_another_torch(project, with_torch, derive):
    wheel = PyPI().wheel("torchvision", "0.16.2", "3.11")
    with zipfile.ZipFile(Downloads(Cache.default(), Progress()).get(wheel)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        files = {f"site/{name}": archive.read(name) for name in names}
    image = derive(with_torch, f"COPY site {SITE}", files=files)
    found = project.json("doctor", "--image", image, "--timeout", "5m", status=1)
    assert kinds(found) == ["torchvision-mismatch"]
    assert "requires torch==2.1.2" in found["problems"][0]["message"]
    assert "torch==2.13.0 'torchvision==0.28.*'" in found["problems"][0]["cure"]
    assert found["loaded"]["torch"] == "2.13.0"


@pytest.mark.slow
def test_numpy_2_under_a_torch_from_before_it(project):
    image = cell_image(project, "2.1.2", ["numpy==2.0.2"])
    found = project.json("doctor", "--image", image, "--timeout", "5m", status=1)
    assert kinds(found) == ["numpy-mismatch"]
    assert "'numpy<2'" in found["problems"][0]["cure"]
