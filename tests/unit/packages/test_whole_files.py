"""A file in a user's project is written whole or not at all."""

import errno
import os
import stat
from types import SimpleNamespace

import pytest

from harness.commands.finish import write_report
from harness.packages.cache import Cache, write_atomically
from harness.results.recorder import Recorder


def fill_disk(monkeypatch, files_that_fit):
    room = iter(range(files_that_fit))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("files_that_fit", range(4))
def test_init_on_a_full_disk_leaves_no_file_and_works_later(project, files_that_fit):
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, files_that_fit)
        assert "The disk is full" in project.run("init", status=3).stderr
    assert list(project.folder.iterdir()) == []
    project.run("init")
    project.run("list")


def test_a_workflow_that_does_not_fit_leaves_the_old_one(project, monkeypatch):
    project.run("init")
    old = project.write("ci.yml", "the old one")
    fill_disk(monkeypatch, 0)
    project.run("ci", "github", "--install", "imgmatrix==1", "-o", old, "--force", status=3)
    assert old.read_text() == "the old one"


def test_a_report_that_does_not_fit_leaves_the_old_one(project, monkeypatch):
    old = project.write("report.md", "the old one")
    fill_disk(monkeypatch, 0)
    with pytest.raises(OSError, match=r"report\.md"):
        write_report(old, "the new one")
    assert [path.read_text() for path in project.folder.iterdir()] == ["the old one"]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"text")
        assert reader.read() == b"text"
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_a_cache_entry_and_an_output_of_a_run_do_not_wait_for_the_disk(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    Cache(tmp_path / "cache").entry("toy", "key", lambda folder: (folder / "a").touch())
    blob = tmp_path / "blob"
    Recorder.keep_blob(SimpleNamespace(run=SimpleNamespace(blob_path=lambda _: blob)), "0", b"a")
    assert (blob.read_bytes(), synced) == (b"a", [])
    write_report(tmp_path / "report.md", "text")
    assert len(synced) == 1
