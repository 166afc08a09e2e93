"""Submodules, Git LFS files and links of a commit that is written out, with real git."""

import os
import shutil

import pytest
from repositories import commit, git, state

from harness.errors import BuildError
from harness.packages.cache import Cache
from harness.packages.git.checkouts import files_in
from harness.packages.git.commit_files import write_commit
from harness.packages.git.repository import Repository
from harness.progress import Progress


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def written(tmp_path, cache):
    def write(address, ref="HEAD", paths=(), working_tree=None):
        repository = Repository.open(str(address), cache, Progress())
        found, out = repository.commit(ref), tmp_path / "out"
        shutil.rmtree(out, ignore_errors=True)
        write_commit(repository, found, out, cache, repository.entries(found, paths), working_tree)
        return {str(path.relative_to(out)): path.read_text() for path in files_in(out)}

    return write


def add(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    commit(folder)


@pytest.fixture
def with_lfs(tmp_path, monkeypatch):
    """Two commits. The second edits one of two LFS files."""
    if not shutil.which("git-lfs") and not os.environ.get("CI"):
        pytest.skip("needs git-lfs")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    git(tmp_path, "lfs", "install", "--skip-repo")
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    add(tmp_path / "origin", {".gitattributes": attributes, "a.bin": "then", "kept.bin": "kept"})
    add(tmp_path / "origin", {"a.bin": "now"})
    return tmp_path / "origin"


def test_lfs_content_that_a_clone_lacks_is_fetched_into_the_cache(tmp_path, with_lfs, written):
    git(tmp_path, "clone", "--depth=2", with_lfs.as_uri(), clone := tmp_path / "clone")
    before = state(clone)
    files = written(clone, "HEAD^1", working_tree=clone)
    assert (files["a.bin"], files["kept.bin"]) == ("then", "kept")
    assert state(clone) == before


def test_lfs_content_comes_from_an_address(with_lfs, written):
    assert written(with_lfs.as_uri(), "HEAD^1")["a.bin"] == "then"


def test_lfs_content_that_cannot_be_had_is_an_error(tmp_path, with_lfs, written):
    git(tmp_path, "clone", with_lfs.as_uri(), clone := tmp_path / "clone")
    shutil.rmtree(with_lfs)
    shutil.rmtree(clone / ".git/lfs")
    assert written(clone, working_tree=clone)["a.bin"] == "now"
    with pytest.raises(BuildError, match=r"(?s)a\.bin cannot be fetched.*git lfs fetch origin"):
        written(clone, "HEAD^1", working_tree=clone)


def test_a_working_tree_of_pointers_is_compared_with_pointers(
    tmp_path, with_lfs, written, monkeypatch
):
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    git(tmp_path, "clone", with_lfs.as_uri(), clone := tmp_path / "clone")
    files = written(clone, "HEAD^1", working_tree=clone)
    assert files["kept.bin"] == (clone / "kept.bin").read_text() != "kept"
    assert written(clone, "HEAD^1")["kept.bin"] == "kept"


@pytest.fixture
def with_submodule(tmp_path):
    """Two commits. The second moves a submodule, whose address is relative."""
    add(tmp_path / "library", {"lib.py": "then"})
    add(origin := tmp_path / "origin", {"own.py": ""})
    git(origin, "submodule", "add", "../library", "vendor/lib")
    commit(origin)
    add(tmp_path / "library", {"lib.py": "now"})
    git(origin, "submodule", "update", "--remote")
    commit(origin)
    return origin


def test_a_submodules_commit_that_a_clone_lacks_is_fetched(tmp_path, with_submodule, written):
    options = ("--depth=2", "--recurse-submodules", "--shallow-submodules")
    git(tmp_path, "clone", *options, with_submodule.as_uri(), clone := tmp_path / "clone")
    before = state(clone)
    assert written(clone, "HEAD^1", working_tree=clone)["vendor/lib/lib.py"] == "then"
    assert state(clone) == before
    assert written(with_submodule.as_uri())["vendor/lib/lib.py"] == "now"


def test_a_removed_submodule_is_found_and_a_lost_one_is_an_error(tmp_path, with_submodule, written):
    git(with_submodule, "rm", "--quiet", "vendor/lib")
    shutil.rmtree(tmp_path / "library")
    assert written(with_submodule, working_tree=with_submodule)["vendor/lib/lib.py"] == "now"
    shutil.rmtree(with_submodule / ".git/modules")
    with pytest.raises(BuildError, match="the submodule vendor/lib cannot be fetched"):
        written(with_submodule, working_tree=with_submodule)
    assert written(with_submodule, paths=["own.py"]) == {"own.py": ""}


def test_a_submodule_that_the_working_tree_lacks_stays_empty(tmp_path, with_submodule, written):
    git(tmp_path, "clone", with_submodule.as_uri(), clone := tmp_path / "clone")
    assert "vendor/lib/lib.py" not in written(clone, working_tree=clone)


def test_a_repository_from_elsewhere_may_not_name_a_local_submodule(
    tmp_path, with_submodule, cache
):
    git(with_submodule, "submodule", "set-url", "vendor/lib", str(tmp_path / "library"))
    commit(with_submodule)
    git(tmp_path, "clone", "--bare", with_submodule, "bare")
    repository = Repository(tmp_path / "bare", "https://example.invalid/project")
    with pytest.raises(BuildError, match="may not name a folder of this machine"):
        write_commit(repository, repository.commit("HEAD"), tmp_path / "out", cache)


def test_chosen_files_come_with_what_their_links_lead_to(tmp_path, written):
    add(origin := tmp_path / "origin", {"src/a.py": "", "tests/data/k": "1", "tests/other": ""})
    (origin / "src/data").symlink_to("../tests/data")
    (origin / "src/loop").symlink_to(".")
    commit(origin)
    assert written(origin, paths=["src"]) == {
        "src/a.py": "",
        "src/data/k": "1",
        "tests/data/k": "1",
    }
