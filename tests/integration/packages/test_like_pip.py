"""Indexes, options and hashes give a cell what pip installs, or stop it as they stop pip."""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest
import trustme
from catalog import Catalog
from servers import Files, Index, open_index, serving, unique, wheel

from harness.environment.readers import read_requirements
from harness.errors import Error
from harness.matrix.cells import Cell
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.indexes.pypi import PyPI
from harness.packages.lock.file import Lock
from harness.packages.lock.parts import parts_of
from harness.packages.solve.cell_packages import solve_packages
from harness.packages.solve.resolver import Resolver
from harness.packages.update import missing_parts
from harness.progress import Progress

OURS, THEIRS = "lib-1.0-py3-none-any.whl", "lib-99.0-py3-none-any.whl"
APP, TOOL = "app-1.0-py3-none-any.whl", "tool-1.0-py3-none-any.whl"
READER = ["webdataset-1.0-py3-none-any.whl", "braces-1.0-py3-none-any.whl"]
TORCH = "https://wheels.pytorch.test/whl/cpu"
PYPROJECT = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
BACKEND = """
import os, shutil

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(os.path.join(folder, "own.dist-info"))
    shutil.copy("PKG-INFO", os.path.join(folder, "own.dist-info", "METADATA"))
    return "own.dist-info"
"""


class Stops(str):
    """An error that has these words."""


def add_sdist(index, name, number):
    """Publish a source whose own backend gives its metadata, so that pip needs no build tools."""
    catalog = Catalog(ending="")
    more = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
    catalog.publish_sdist(name, number, more=more)
    index.add(name, *next(iter(catalog.files.items())))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The private `lib` and `app`, and a public index in which a stranger has the name lib."""
    folder = tmp_path_factory.mktemp("wheels")
    (folder / OURS).write_bytes(wheel("lib", "1.0", "OURS = True"))
    with (
        open_index() as public,
        open_index() as private,
        open_index() as locked,
        socket.socket() as down,
    ):
        down.bind(("127.0.0.1", 0))
        for name, version in (("pillow", "1.0"), ("lib", "1.0"), ("lib", "99.0"), ("tool", "1.0")):
            public.publish(name, version)
        public.publish("tool", "3.0rc1")
        public.publish("torch", "2.6.0")
        public.publish("plugin", "1.0", requires=["lib"])
        public.publish("both", "1.0")
        public.publish("webdataset", "1.0", requires=["braces"])
        public.publish("braces", "1.0")
        add_sdist(public, "pillow-simd", 9)
        add_sdist(private, "pillow-simd", 8)
        add_sdist(public, "both", 1)
        add_sdist(public, "tool", 2)
        for index in (private, locked):
            index.publish("lib", "1.0", "OURS = True")
            index.publish("lib", "0.9", tag="cp311-cp311-win_amd64")
            index.publish("app", "1.0", requires=["lib"])
            index.publish("orphan", "1.0", requires=["tool"])
            index.publish("net", "1.0", requires=["torch"])
        locked.login = "me:made-up"
        words = {
            "public": f"{public.origin}/simple",
            "private": f"{private.origin}/simple",
            "locked": f"{locked.origin}/simple",
            "down": f"http://127.0.0.1:{down.getsockname()[1]}/simple",
            "folder": folder,
            "wrong": f"--hash=sha256:{'0' * 64}",
        }
        hashed = {"lib": private.files[f"/files/{OURS}"], "app": private.files[f"/files/{APP}"]}
        hashed["tool"] = public.files[f"/files/{TOOL}"]
        hashed["sdist"] = public.files["/files/both-1.0.tar.gz"]
        words |= {n: f"--hash=sha256:{hashlib.sha256(d).hexdigest()}" for n, d in hashed.items()}
        yield SimpleNamespace(words=words, public=public, cache=Cache(folder.parent / "pip-cache"))


@pytest.fixture
def given(world, tmp_path, monkeypatch):
    """Write a requirements file and the settings. The usual index is the public one."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def write(text, settings=None):
        for name, value in {"PIP_INDEX_URL": "{public}", **(settings or {})}.items():
            if name.isupper():
                monkeypatch.setenv(name, value.format_map(world.words))
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(value.format_map(world.words))
        (tmp_path / "r.txt").write_text(text.format_map(world.words))
        return tmp_path / "r.txt"

    return write


def solved(world, file):
    part = parts_of(Cell.of_environment(read_requirements(file)), ())["packages"]
    stack = [File("conda", "python", "3.11.9", "", "", 0)]
    return solve_packages(Resolver(world.cache), part, stack).files


def check(world, file, expected):
    if isinstance(expected, Stops):
        with pytest.raises(Error, match=expected):
            solved(world, file)
    else:
        files = {file.filename for file in solved(world, file)}
        assert files == {*expected, "pillow-1.0-py3-none-any.whl"}


AS_PIP = [
    ("-i {private}\napp", {}, [APP, OURS]),
    ("-i {private}\nlib", {"PIP_EXTRA_INDEX_URL": "{public}"}, [OURS]),
    ("--extra-index-url {public}\n-i {private}\nlib", {}, [OURS]),
    ("--extra-index-url {private}\nlib", {}, [THEIRS]),
    ("-i {down}\nlib", {}, Stops("Could not fetch")),
    ("-i {locked}\nlib", {"PIP_EXTRA_INDEX_URL": "{public}"}, Stops("401")),
    ("-i {private}\ntool", {}, Stops("None of your indexes")),
    ("-i {private}\nlib==99.0", {}, Stops("does not exist")),
    ("-i {private}\norphan", {}, Stops("tool")),
    ("--no-index\n-f {folder}\nlib", {}, [OURS]),
    ("--no-index\nlib", {}, Stops("None of your indexes")),
    ("-i {private}\nlib", {"PIP_NO_INDEX": "1"}, Stops("None of your indexes")),
    ("tool==1.0", {"PIP_FIND_LINKS": "{folder}/absent {folder}"}, [TOOL]),
    ("--only-binary :all:\ntool", {}, [TOOL]),
    ("--only-binary tool\ntool==2.0", {}, Stops("--only-binary")),
    ("tool", {"PIP_ONLY_BINARY": ":all:"}, [TOOL]),
    ("tool", {".config/pip/pip.conf": "[install]\nprefer-binary = yes"}, [TOOL]),
    ("--prefer-binary\ntool", {}, [TOOL]),
    ("--no-binary lib\nlib", {}, Stops("--no-binary")),
    ("tool", {"PIP_PRE": "1"}, ["tool-3.0rc1-py3-none-any.whl"]),
    ("-i {private}\napp==1.0 {app}\nlib==1.0 {wrong} {lib}", {}, [APP, OURS]),
    ("lib==1.0 {lib}", {}, Stops("not among those")),
    ("-i {private}\napp==1.0 {app}", {}, Stops("no pin with a hash for lib")),
    ("-i {private}\napp==1.0 {app}\nlib==1.0", {}, Stops("no pin with a hash for lib")),
    ("--require-hashes\nlib==1.0", {}, Stops("no pin with a hash for lib")),
    ("lib==1.0", {"PIP_REQUIRE_HASHES": "true"}, Stops("no pin with a hash for lib")),
    ("lib==1.0+ours\nplugin", {}, Stops("stranger")),
    ("lib==0.5\nplugin", {}, Stops("stranger")),
    ("tool", {}, ["tool-2.0.tar.gz"]),
    ("--prefer-binary\ntool>1", {}, ["tool-2.0.tar.gz"]),
    ("--only-binary :all:\n--no-binary both\nboth", {}, ["both-1.0.tar.gz"]),
    ("both==1.0 {sdist}", {}, ["both-1.0.tar.gz"]),
    ("-f {down}\nwebdataset", {}, READER),
    ("webdataset", {"PIP_EXTRA_INDEX_URL": "{locked}"}, READER),
    ("--extra-index-url {locked}\ntool==1.0 {tool}", {}, [TOOL]),
    ("--extra-index-url {locked}\nlib==1.0 {lib}", {}, Stops("401")),
    ("--extra-index-url {locked}\npillow==1.0+ours", {}, Stops("401")),
    ("-i {private}\nlib", {"PIP_EXTRA_INDEX_URL": "{locked}"}, [OURS]),
    ("-i {locked}\n--extra-index-url {public}\nlib==1.0 {lib}", {}, Stops("401")),
]


@pytest.mark.parametrize(("text", "settings", "expected"), AS_PIP)
def test_a_cell_gets_what_pip_installs(world, given, text, settings, expected):
    check(world, given(text, settings), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("text", "settings", "expected"), AS_PIP)
def test_pip_itself_agrees(given, text, settings, expected):
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet"]
    command += ["--no-input", "--retries=0", "--no-build-isolation", "--report=-"]
    done = subprocess.run([*command, "-r", given(text, settings)], capture_output=True, check=False)
    assert bool(done.returncode) == isinstance(expected, Stops), done.stderr
    if not done.returncode:
        urls = (each["download_info"]["url"] for each in json.loads(done.stdout)["install"])
        assert {url.rpartition("/")[2] for url in urls} == set(expected)


LOGIN = {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "made-up"}


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        # pip warns, and takes the stranger's package.
        ("--extra-index-url {down}\nlib", {}, Stops("Could not fetch")),
        ("--extra-index-url {locked}\nplugin", {}, Stops("401")),
        ("-f {down}\nwebdataset\nlib", {}, Stops("Could not fetch")),
        ("-i {private}\n--extra-index-url {locked}\napp", {}, Stops("401")),
        ("-i {locked}\n--extra-index-url {public}\nwebdataset", {}, Stops("401")),
        # Only the newest releases of pip take a hash without a pin.
        ("-i {private}\nlib {lib}", {}, Stops("no pin with a hash for lib")),
        ("--extra-index-url {private}\nlib==0.9\nplugin", {}, Stops("stranger")),
        ("lib", {"UV_INDEX": "{private}"}, [OURS]),
        ("lib", {"UV_EXTRA_INDEX_URL": "{private}"}, [OURS]),
        ("lib", {"UV_INDEX": "our-own={locked}", **LOGIN}, [OURS]),
        ("lib", {"UV_INDEX": "{private}", "UV_INDEX_STRATEGY": "unsafe-best-match"}, [THEIRS]),
        ("lib", {".config/uv/uv.toml": "[[index]]\nurl = '{private}'"}, [OURS]),
        ("lib", {"UV_INDEX_URL": "{private}"}, Stops("and uv's have")),
        ("lib", {"UV_INDEX_URL": "{down}", "PIP_INDEX_URL": ""}, Stops("Could not fetch")),
        ("lib", {"UV_EXCLUDE_NEWER": "2020-01-01"}, Stops("cannot follow")),
        ("lib", {"PIP_UPLOADED_PRIOR_TO": "P7D"}, Stops("cannot follow")),
        ("lib @ git+https://git.test/lib\nplugin", {}, ["plugin-1.0-py3-none-any.whl"]),
        ("lib @ file:///croot/lib/work\nplugin", {}, ["plugin-1.0-py3-none-any.whl", THEIRS]),
        (f"-i {TORCH}\n--extra-index-url {{private}}\ntool", {}, Stops("None of your indexes")),
        *(
            (
                f"{indexes}\nnet\nlib",
                {},
                ["net-1.0-py3-none-any.whl", "torch-2.6.0-py3-none-any.whl", OURS],
            )
            for indexes in (
                f"-i {TORCH}\n--extra-index-url {{private}}",
                f"-i {{private}}\n--extra-index-url {TORCH}",
            )
        ),
    ],
)
def test_no_strangers_package_takes_a_private_name(world, given, text, settings, expected):
    check(world, given(text, settings), expected)


def test_the_usual_index_supplies_pillow_and_never_hears_a_private_name(world, given):
    world.public.paths.clear()
    solved(world, given("-i {private}\napp"))
    assert {path for path in world.public.paths if "pillow" not in path} == set()


def test_a_hash_vouches_only_for_its_own_file_while_an_index_is_down(given):
    file = given("--extra-index-url {locked}\ntool==1.0 {tool}")
    pypi = PyPI().with_file(read_requirements(file).indexes)
    assert pypi.wheel("tool", "1.0", "3.11").filename == TOOL
    with pytest.raises(Error, match="401"):
        pypi.choose("tool", "2.0", "3.11", "sdist")


def test_a_locked_file_is_downloaded_without_an_index_that_is_down(world, given, tmp_path, caplog):
    (file,) = (file for file in solved(world, given("lib")) if file.name == "lib")
    down = world.words["down"].replace("/simple", "/madeup/simple")
    given("lib", {"PIP_EXTRA_INDEX_URL": down})
    assert Downloads(Cache(tmp_path / "cache"), Progress()).get(file).name == THEIRS
    (note,) = (text for text in caplog.messages if "Could not read" in text)
    assert down.replace("madeup", "***") in note


def test_pillow_simd_is_compiled_from_the_source_in_the_files_index(world, given):
    cell = Cell.of_environment(read_requirements(given("-i {private}\npillow-simd")))
    lock, part = Lock(), parts_of(cell, ())["pillow"]
    missing_parts.complete(lock, [part], world.cache, Progress())
    assert [file.version for file in lock.parts[part]] == ["8.0"]


def test_a_403_after_a_password_is_a_refusal(world, given):
    with open_index() as index:
        index.missing = 403
        file = given(f"--extra-index-url {index.origin.replace('//', '//me:old@')}/simple\nlib")
        check(world, file, Stops("403"))


def test_a_file_of_find_links_is_downloaded_by_its_hash(world, given, tmp_path):
    files = solved(world, given("lib==1.0", {"PIP_FIND_LINKS": "{folder}"}))
    (file,) = (file for file in files if file.name == "lib")
    assert b"OURS" in Downloads(Cache(tmp_path / "cache"), Progress()).get(file).read_bytes()
    assert str(world.words["folder"]) not in repr(file)


def test_a_client_certificate_is_shown_to_the_index(world, given, tmp_path):
    authority, index = trustme.CA(), Index(None)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    client = authority.issue_cert("me@company.test")
    client.private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")

    def configure_cert(context):
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED

    with serving(Files, SimpleNamespace(configure_cert=configure_cert), index=index) as port:
        index.origin = f"https://127.0.0.1:{port}"
        index.publish("lib", "1.0")
        file = given(
            f"-i {index.origin}/simple\nlib", {"PIP_CERT": str(tmp_path / "authority.pem")}
        )
        with pytest.raises(Error, match="Could not fetch"):
            PyPI().with_file(read_requirements(file).indexes).versions("lib")
        given(file.read_text(), {"PIP_CLIENT_CERT": "me.pem"})
        check(world, file, [OURS])


@pytest.mark.engine
def test_a_lock_does_not_outrank_the_files_index_or_its_hashes(project, index):
    """The stranger's package is locked and cached, before the file names the right index."""
    name, env = unique("lib"), {"no_proxy": "127.0.0.1"}
    index.publish(name, "1.0", "raise SystemExit('a stranger')")
    project.matrix("include: {requirements: r.txt}\nsuites: []")
    project.write("r.txt", f"-i {index.origin}/simple\n{name}==1.0")
    project.run("build", env=env)
    with open_index() as private:
        private.publish(name, "1.0")
        project.write("r.txt", f"-i {private.origin}/simple\n{name}==1.0")
        assert "do not have that file" in project.run("build", env=env, status=2).stderr
    assert "Could not fetch" in project.run("build", env=env, status=3).stderr
    project.write("r.txt", f"-i {index.origin}/simple\n{name}==1.0 --hash=sha256:{'0' * 64}")
    assert "not among those" in project.run("lock", env=env, status=2).stderr
