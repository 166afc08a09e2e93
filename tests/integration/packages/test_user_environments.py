"""Cells of the user's own making: an image, a base image, PyPI's torch, and Pillow from source."""

import json
import os
import shutil
import subprocess
import tarfile

import docker
import pytest
from servers import unique
from support import ROOT, row

from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import Part
from harness.progress import Progress

pytestmark = pytest.mark.network

PLAIN = "axes: {pillow: pillow==13.0.0}\nsuites: transforms\n"
DECODE = "transforms/decode-pil/500"


@pytest.fixture
def name():
    """For an image of the test's own."""
    yield (made := f"{unique('imgmatrix-test-')}:v1")
    subprocess.run(["docker", "rmi", made], capture_output=True, check=False)


@pytest.mark.docker
def test_a_resume_measures_a_rebuilt_image_again(project, name):
    project.matrix(PLAIN)
    (built,) = project.json("build")["cells"]
    project.write("who.py", "import os\nprint(os.environ.get('OWN'))")
    project.write("matrix.yaml", f"{PLAIN}include: {{image: '{name}'}}\nscripts: who.py")
    client, images = docker.from_env(), []
    for word in ("first", "second"):
        container = client.containers.create(built["image"])
        images.append(container.commit(*name.split(":"), changes=f"ENV OWN={word}"))
        container.remove()
        run = project.json("run", "--resume", "--quick", "--case", "script/who", "-o", "out")
        assert row(run, run["cells"][1]["id"], "script/who")["output"].split() == [word]
    images[0].remove()


@pytest.mark.docker
def test_an_image_is_a_cell_as_it_is_and_can_be_the_baseline(project, name):
    project.matrix(PLAIN)
    (built,) = project.json("build")["cells"]
    client = docker.from_env()
    container = client.containers.create(built["image"])
    container.commit(*name.split(":"), changes='ENV OWN=yes\nENTRYPOINT ["false"]\nUSER 1234')
    container.remove()
    project.write("who.py", "import os\nprint(os.environ.get('OWN'), os.getuid())")
    cells = f"[{{image: '{name}'}}, {{image: '{name}', python: /no/python}}]"
    project.write("matrix.yaml", f"{PLAIN}include: {cells}\nscripts: who.py")
    assert "no Python 3.8" in project.json("build", status=1)["cells"][2]["reason"]

    project.matrix(
        f"{PLAIN}include: {{image: '{name}'}}\nbaseline: {{image: '{name}'}}\nscripts: who.py"
    )
    project.folder.chmod(0o755)
    run = project.json("run", "--quick", "--case", DECODE, "--case", "script/who")
    image = run["cells"][1]
    assert (run["baseline"], image["axes"]["image"]) == (image["id"], name)
    assert image["loaded"]["jpeg"] == built["loaded"]["jpeg"]
    assert row(run, "bundled", DECODE)["max_abs_diff"] == 0
    assert row(run, image["id"], "script/who")["output"].split() == ["yes", "1234"]
    project.folder.chmod(0o700)
    private = project.json("run", "--quick", "--case", "script/who")
    assert row(private, image["id"], "script/who")["output"].split()[0] == "yes"
    assert project.run("shell", image["id"], "--", "python", "-c", "print(7)").stdout == "7\n"
    for command in (("export", image["id"]), ("explain", image["id"], "*bundled")):
        assert "image" in project.run(*command, status=2).stderr
    assert name not in project.json("prune", "--dry-run")["images"]
    for form in ("html", "markdown", "csv", "junit"):
        assert image["id"] in project.run("report", "--format", form).stdout


@pytest.mark.docker
@pytest.mark.parametrize("key", ["include: {image: no-such-image}", "base_image: no-such-image"])
def test_an_image_that_is_missing_is_named(project, key):
    project.matrix(PLAIN + key)
    assert "no image 'no-such-image'" in project.run("run", status=2).stderr


@pytest.mark.docker
@pytest.mark.slow
def test_cells_stand_on_a_base_made_with_debootstrap(project, name):
    assert shutil.which("debootstrap"), "install debootstrap, and run this as root"
    root, mirror = project.folder / "root", os.environ.get("DEBIAN_MIRROR", "").split()
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root, *mirror], check=True)
    subprocess.run(
        ["tar", "-C", root, "-cf", archive := project.folder / "root.tar", "."], check=True
    )
    subprocess.run(["docker", "import", '--change=ENTRYPOINT ["false"]', archive, name], check=True)
    project.write("system.py", "import platform\nprint(platform.freedesktop_os_release()['ID'])")
    fork = "{pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0}"
    project.matrix(f"{PLAIN}include: {fork}\nbase_image: '{name}'\nscripts: system.py")
    run = project.json("run", "--quick", "--case", DECODE, "--case", "script/*")
    assert [cell["status"] for cell in run["cells"]] == ["ok", "ok"]
    assert {r["output"] for r in run["results"] if "output" in r} == {"debian\n"}
    assert (
        "needs Docker" in project.run("--engine", "local", "build", engine=False, status=2).stderr
    )
    for cell in run["cells"]:
        docker.from_env().images.remove(cell["image"])


def test_pypis_torch_is_locked_with_its_own_wheels(project):
    project.matrix("axes: {torch: 2.2.0+pypi, pillow: pillow==13.0.0}\nsuites: []")
    (cell,) = project.json("lock")["cells"]
    assert (cell["releases"]["torch"], cell["releases"]["torchvision"]) == ("2.2.0", "0.17.0")
    assert cell["releases"]["numpy"].startswith("1.")
    stack = read_lock(project.folder / "matrix.lock").parts[
        Part.parse("stack python=3.11 torch=2.2.0+pypi")
    ]
    wheels = {file.name for file in stack if file.source == "pypi"}
    assert {"pytorch", "nvidia-cublas-cu12"} < wheels
    assert "pillow" not in wheels
    project.write("matrix.yaml", "axes: {torch: 2.2.0}")
    assert "2.2.0+pypi" in project.run("lock", status=2).stderr


@pytest.mark.engine
@pytest.mark.slow
def test_pypis_torch_runs(project):
    project.matrix("axes: {python: 3.8, torch: 1.12.1+pypi, pillow: pillow==9.4.0}")
    run = project.json("run", "--quick")
    assert run["cells"][0]["loaded"]["torch_build"] == "1.12.1+cu102"
    assert {result["status"] for result in run["results"]} == {"ok"}


def git(folder, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
    done = subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


@pytest.fixture
def checkout(project):
    """Pillow 12.1.1's own source, as a repository."""
    (source,) = read_lock(ROOT / "tests/cells/matrix.lock").parts[
        Part.parse("sdist python=3.11 pillow==12.1.1")
    ]
    with tarfile.open(Downloads(Cache.default(), Progress()).get(source)) as tar:
        tar.extractall(project.folder, [m for m in tar if "/Tests/" not in m.name], filter="data")
    folder = (project.folder / "pillow-12.1.1").rename(project.folder / "My Pillow")
    git(folder, "init", "--initial-branch=feature/x")
    commit(folder, 1)
    return folder


def commit(folder, number):
    (folder / "src/PIL/Branch.py").write_text(f"NUMBER = {number}\n")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", str(number))
    return git(folder, "rev-parse", "HEAD")


def sources(project, *options, **more):
    return [cell["releases"]["source"] for cell in project.json("lock", *options, **more)["cells"]]


def test_a_ref_is_held_until_an_upgrade_and_a_checkout_is_taken_as_it_is(project, checkout):
    url, first = (
        "git+file://" + str(checkout).replace(" ", "%20"),
        git(checkout, "rev-parse", "HEAD"),
    )
    values = [f"pillow @ {url}@feature/x", f"Pillow@{url}@{first[:8]}", "pillow @ ./My Pillow"]
    axes = {"torch": "2.13.0", "pillow": values, "jpeg": "libjpeg-turbo==3.2.0"}
    project.matrix(json.dumps({"axes": axes, "suites": []}))
    *refs, folder = sources(project)
    assert refs == [first[:12]] * 2
    (checkout / "src/PIL/_imaging.so").write_text("left by a build")
    assert sources(project)[2] == folder
    second = commit(checkout, 2)
    *refs, edited = sources(project)
    assert (refs, edited != folder) == ([first[:12]] * 2, True)
    assert sources(project, "--upgrade") == [second[:12], first[:12], edited]

    held = read_lock(project.folder / "matrix.lock").parts[
        Part.parse(f"sdist python=3.11 {values[0]}")
    ][0]
    commit(checkout, 3)
    with tarfile.open(Downloads(Cache(project.folder / "empty"), Progress()).get(held)) as tar:
        assert tar.extractfile("source/src/PIL/Branch.py").read() == b"NUMBER = 2\n"

    for value, words in ((f"{url}@nothing", "no ref nothing"), ("./src", "not a checkout")):
        project.write("matrix.yaml", f"suites: []\naxes: {{pillow: 'pillow @ {value}'}}")
        errors = project.run("lock", status=2).stderr
        assert (words in errors, "matrix.yaml:2" in errors) == (True, True)


@pytest.mark.engine
@pytest.mark.slow
def test_a_branch_is_measured_against_a_release(project, checkout):
    project.write(
        "mark.py", "import importlib.util\nprint(bool(importlib.util.find_spec('PIL.Branch')))"
    )
    branch = "{pillow: pillow @ My Pillow, jpeg: libjpeg-turbo==3.2.0}"
    project.matrix(f"{PLAIN}include: {branch}\nscripts: mark.py")
    run = project.json("run", "--quick", "--case", DECODE, "--case", "script/mark")
    own = run["cells"][1]
    assert (own["status"], own["loaded"]["jpeg"]) == ("ok", "libjpeg-turbo 3.2.0")
    assert row(run, own["id"], "script/mark")["output"] == "True\n"
    assert row(run, own["id"], DECODE)["ratio"] > 0
