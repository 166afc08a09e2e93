"""Locking against PyTorch's kind of index, and behind an authority that only the system trusts."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import rattler
import trustme
from servers import Files, Index, open_index, serving

from harness.errors import Error
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.indexes.conda import Conda
from harness.packages.indexes.pypi import PyPI
from harness.packages.lock.parts import Part, PartKind
from harness.packages.releases import Releases
from harness.packages.solve.resolver import Resolver
from harness.progress import Progress

LINUX = "cp311-cp311-linux_x86_64"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and none of this machine's settings."""
    starts = ("PIP_", "UV_", "CONDA", "MAMBA", "SSL_CERT", "REQUESTS_CA", "CURL_CA")
    for name in (name for name in list(os.environ) if name.startswith(starts)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Cache(tmp_path / "cache")


@pytest.fixture
def indexes(cache, monkeypatch):
    with open_index() as main, open_index() as own:
        own.missing = 403
        main.publish("plain", "1.0")
        main.publish("torchvision", "0.2.2", requires=["torch"])
        for torch in ("2.5.1", "2.7.0", "2.14.0", "2.15.0"):
            main.publish("torch", torch)
            own.publish("torch", f"{torch}+cpu", tag=LINUX)
        for vision, torch in (("0.20.1", "==2.5.1"), ("0.29.2", ">=2.14.0")):
            main.publish("torchvision", vision, requires=[f"torch{torch}"])
            own.publish("torchvision", f"{vision}+cpu", requires=[f"torch{torch}"], tag=LINUX)
        own.publish("torch", "2.16.0+cpu", tag=LINUX)
        monkeypatch.setenv("PIP_INDEX_URL", f"{main.origin}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{own.origin}/simple")
        yield SimpleNamespace(main=main, own=own)


def solved(cache, *wanted):
    return Resolver(cache).torch_wheels(wanted, "3.11")


def names(files):
    return sorted(f"{file.name} {file.version}" for file in files)


def test_a_403_for_a_missing_package_stops_no_lock_and_no_download(cache, indexes):
    (file,) = solved(cache, "plain")
    assert Downloads(cache, Progress()).get(file).stat().st_size > 0
    assert "/simple/plain/" in indexes.own.paths


def test_a_403_is_named_by_its_host_where_no_index_has_the_package(cache, indexes):
    with pytest.raises(Error, match=f"{indexes.own.origin}/ answered 403"):
        PyPI().check_exists("private")
    indexes.main.missing = 403
    with pytest.raises(Error, match=r"Could not fetch .*403"):
        PyPI().versions("private")


@pytest.mark.parametrize("swapped", [False, True])
def test_a_lock_holds_the_plain_wheels_which_need_no_other_index(
    cache, indexes, monkeypatch, swapped
):
    if swapped:
        monkeypatch.setenv("PIP_INDEX_URL", f"{indexes.own.origin}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{indexes.main.origin}/simple")
    assert PyPI().versions("torch") == ["2.5.1", "2.7.0", "2.14.0", "2.15.0"]
    files = solved(cache, "torch==2.5.1", "torchvision")
    assert names(files) == ["torch 2.5.1", "torchvision 0.20.1"]
    monkeypatch.setenv("PIP_INDEX_URL", f"{indexes.main.origin}/simple")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL")
    Downloads(cache, Progress()).fetch(files)


def test_a_build_that_is_named_is_locked_and_its_index_is_missed_by_name(
    cache, indexes, monkeypatch
):
    (file,) = solved(cache, "torch==2.5.1+cpu")
    assert file.filename == f"torch-2.5.1+cpu-{LINUX}.whl"
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL")
    with pytest.raises(Error, match="a build that PyPI lacks"):
        Downloads(cache, Progress()).get(file)


def test_an_index_with_only_builds_gives_each_release_once(cache, indexes, monkeypatch):
    indexes.own.publish("torch", "2.16.0+cu130", tag=LINUX)
    monkeypatch.setenv("PIP_INDEX_URL", f"{indexes.own.origin}/simple")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL")
    assert PyPI().versions("torch")[-2:] == ["2.15.0+cpu", "2.16.0+cpu"]
    assert names(solved(cache, "torch==2.5.1")) == ["torch 2.5.1+cpu"]


def test_two_files_of_one_name_are_told_apart_by_their_hashes(cache, indexes, monkeypatch):
    indexes.own.publish("plain", "1.0", "rebuilt = True")
    (file,) = solved(cache, "plain")
    monkeypatch.setenv("PIP_INDEX_URL", f"{indexes.own.origin}/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{indexes.main.origin}/simple")
    assert b"rebuilt" not in Downloads(cache, Progress()).get(file).read_bytes()


def test_wheels_are_paired_by_their_metadata(cache, indexes):
    releases = Releases(Resolver(cache))
    assert releases.pair("torch", "2.15.0", "3.11", pypi=True) == ("2.15.0", "0.29.2")
    assert releases.pair("torchvision", "0.20.1", "3.11", pypi=True) == ("2.5.1", "0.20.1")
    # Only the ancient torchvision accepts this torch.
    with pytest.raises(Error, match="No solution"):
        releases.pair("torch", "2.7.0", "3.11", pypi=True)


@pytest.mark.slow
def test_a_torch_with_no_torchvision_is_explained_in_one_sentence(cache, indexes):
    indexes.main.publish("numpy", "2.0")
    resolver, python = Resolver(cache), File("conda", "python", "3.11.9", "", "", 0)
    resolver.conda = SimpleNamespace(versions=lambda _: ["3.11.9"], solve=lambda *_, **__: [python])
    assert "torchvision 0.20.1" in names(
        resolver.resolve(Part(PartKind.STACK, "3.11", "2.5.1+pypi"))
    )
    with pytest.raises(Error, match=r"^PyPI's torch 2.7.0 .*torchvision.*another `python`"):
        resolver.resolve(Part(PartKind.STACK, "3.11", "2.7.0+pypi"))


@pytest.mark.parametrize("trusted", [True, False])
def test_the_systems_authorities_are_trusted(cache, tmp_path, monkeypatch, trusted):
    authority, index, store = trustme.CA(), Index(None), tmp_path / "store"
    store.mkdir()
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(store / "company.pem")
    subprocess.run(["openssl", "rehash", store], check=True)
    # It moves OpenSSL's own store. Unlike SSL_CERT_FILE, no setting of ours reads it.
    monkeypatch.setenv("SSL_CERT_DIR", str(store))
    with serving(Files, authority.issue_cert("127.0.0.1"), index=index) as port:
        index.origin = f"https://127.0.0.1:{port}"
        index.publish("plain", "1.0")
        index.channel("libjpeg-turbo", "7.0.0")
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.origin}/simple")
        condarc = f"channel_alias: {index.origin}/conda\nssl_verify: truststore"
        (tmp_path / ".condarc").write_text(condarc)
        if trusted:
            assert Downloads(cache, Progress()).get(*solved(cache, "plain")).exists()
            conda = Conda(cache)
            assert conda.versions("libjpeg-turbo") == ["7.0.0"]
            assert conda.session.get(f"{index.origin}/simple/plain/").ok
        else:
            with pytest.raises(Error, match="certificate"):
                PyPI().versions("plain")


def test_the_mirror_in_condas_root_is_used_beside_miniforges_defaults(cache, tmp_path, monkeypatch):

    with open_index() as index:
        index.channel("libjpeg-turbo", "7.0.0")
        (tmp_path / "miniforge").mkdir()
        (tmp_path / "miniforge/.condarc").write_text(
            f"mirrored_channels: {{conda-forge: ['{rattler.Channel('conda-forge').base_url}']}}\n"
            f"channel_alias: {index.origin}/conda"
        )
        monkeypatch.setenv("CONDA_EXE", str(tmp_path / "miniforge/bin/conda"))
        assert Conda(cache).versions("libjpeg-turbo") == ["7.0.0"]
