"""What sources and wheels need, and how a lock holds it."""

import json
import os

import pytest
from support import write_tar

from harness.errors import BuildError
from harness.packages.archives import unpack_source
from harness.packages.cache import Cache
from harness.packages.files import File
from harness.packages.git.checkouts import pack
from harness.packages.lock.file import Lock, read_lock
from harness.packages.lock.parts import Part, PartKind, need_of
from harness.packages.solve.build_requirements import read_build_system

LEGACY = {"setuptools<81", "setuptools", "wheel"}


def tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def file(name, filename, version="1"):
    return File("pypi", name, version, filename, "ab" * 32, 1)


@pytest.mark.parametrize(
    ("files", "requires"),
    [
        ({"setup.py": "setup()"}, LEGACY),
        ({"setup.py": "print 'Python 2'"}, LEGACY),
        ({"setup.py": "setup(setup_requires=['a>1', 'b'])"}, {*LEGACY, "a>1", "b"}),
        ({"setup.py": "FIRST = ['a']\nsetup(setup_requires=FIRST)"}, {*LEGACY, "a"}),
        ({"setup.py": "", "setup.cfg": "[options]\nsetup_requires =\n a # why"}, {*LEGACY, "a"}),
        ({"setup.py": "from Cython.Build import x\nimport numpy"}, {*LEGACY, "cython", "numpy"}),
        ({"setup.py": "", "pyproject.toml": "[tool.black]"}, LEGACY),
        (
            {"pyproject.toml": "[build-system]\nrequires=['flit']\nbuild-backend='flit.api'"},
            {"flit"},
        ),
    ],
)
def test_build_requirements_are_read_from_the_files(tmp_path, files, requires):
    assert set(read_build_system(tree(tmp_path, files)).requires) == requires


@pytest.mark.parametrize(
    ("name", "compilers"),
    [("a.py", (False, False)), ("src/a.c", (True, False)), ("src/a.cpp", (True, True))],
)
def test_only_a_source_with_c_gets_a_compiler(tmp_path, name, compilers):
    system = read_build_system(tree(tmp_path, {"setup.py": "", name: ""}))
    assert (system.needs_c, system.needs_cxx) == compilers


@pytest.mark.parametrize(
    "files",
    [
        {"README": ""},
        {"pyproject.toml": "[oops"},
        {"pyproject.toml": "build-system.requires=['>']"},
        {"pyproject.toml": "build-system.requires=['six; os_name ~= \"posix\"']"},
    ],
)
def test_a_source_that_cannot_be_built_is_refused(tmp_path, files):
    with pytest.raises(BuildError, match=r"neither|cannot be read"):
        read_build_system(tree(tmp_path, files))


def test_a_tree_packs_to_the_same_hash_whatever_its_dates(tmp_path):
    folder = tree(tmp_path / "tree", {"a/b.py": "x", "setup.py": "y", "unlisted": ""})

    def packed(*names):
        return pack("mine", "1.0", folder, [folder / n for n in names], "folder", Cache(tmp_path))

    first = packed("a/b.py", "setup.py")
    os.utime(folder / "a/b.py", (5, 5))
    assert packed("setup.py", "a/b.py") == first
    unpack_source(tmp_path / "files" / first.sha256 / first.filename, again := tmp_path / "again")
    assert {p.name: p.read_text() for p in again.rglob("*.py")} == {"b.py": "x", "setup.py": "y"}
    assert not (again / "unlisted").exists()
    tree(folder, {"setup.py": "z"})
    assert packed("a/b.py", "setup.py") != first


def test_an_archive_writes_nothing_outside_and_a_damaged_one_is_named(tmp_path):
    write_tar(archive := tmp_path / "a.tar", [("top/setup.py", b""), ("top/../../out", b"")])
    unpack_source(archive, tmp_path / "source")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"a.tar", "setup.py"}
    archive.write_bytes(b"<html>")
    with pytest.raises(BuildError, match=r"a\.tar cannot be unpacked"):
        unpack_source(archive, tmp_path / "other")


def test_a_lock_writes_the_needs_of_its_files_and_no_others(tmp_path):
    part = Part(PartKind.PACKAGES, "3.11", "none", ("a", "b"))
    files = (file("a", "a-1.tar.gz"), file("b", "b-1-cp311-abi3-linux_x86_64.whl"))
    needs = {need_of(each, "3.11"): (file("tool", "tool.conda"),) for each in files}
    lock = Lock({part: files, part.stack: (file("python", "python.conda", "3.11.9"),), **needs})
    (path := tmp_path / "matrix.lock").write_text(lock.only([part, part.stack]).text())
    assert read_lock(path) == lock
    assert list(json.loads(lock.only([part.stack]).text())["parts"]) == [str(part.stack)]
