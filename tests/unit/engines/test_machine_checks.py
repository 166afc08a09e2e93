"""What is checked on the machine before any download."""

import platform
import shutil

import pytest
from support import ROOT

from harness.cli.main import dispatch
from harness.engines import choose
from harness.experiment.builder import CellBuilder
from harness.progress import Progress

BUILD = ["build", "-f", str(ROOT / "matrix.yaml"), "--engine", "local"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.glob("cache/*/files/*")), "something was downloaded"


def test_another_system_is_told_what_works(cache, monkeypatch, capsys):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert dispatch(BUILD) == 3
    assert "this is Linux on aarch64" in capsys.readouterr().err


def test_too_little_disk_for_the_build(cache, monkeypatch, capsys):
    usage = shutil.disk_usage(".")._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert dispatch(BUILD) == 3
    assert "1.0 GB are free" in capsys.readouterr().err


def test_with_no_docker_installed_the_local_engine_says_so(cache, monkeypatch):
    monkeypatch.setattr(choose, "engine_installed", lambda: False)
    said, progress = [], Progress()
    progress.say = said.append
    assert CellBuilder(None, progress).engine.name == "local"
    assert "local engine" in said[0]
