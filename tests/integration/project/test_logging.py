"""What is logged at DEBUG about indexes and containers, and that it holds no secret."""

import logging
import re

import pytest

from harness.cli.verbose import start_logging
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.indexes.conda import Conda
from harness.packages.indexes.pypi import PyPI
from harness.progress import Progress


@pytest.fixture
def private(index, tmp_path, monkeypatch):
    """Make the test server the only index, with a password. Return its address as logged."""
    start_logging()
    index.login = "user:secret"
    address = index.origin.replace("://", "://user:secret@")
    (tmp_path / "condarc").write_text(
        f"mirrored_channels: {{conda-forge: ['{address}/conda/conda-forge']}}"
    )
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_INDEX_URL", f"{address}/simple")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("PIP_EXTRA_INDEX_URL", "MAMBARC"):
        monkeypatch.delenv(name, raising=False)
    yield index.origin.replace("://", "://***@")
    logging.getLogger("harness").setLevel(logging.NOTSET)


def test_a_page_and_a_signed_download_are_logged_without_secrets(index, private, tmp_path, capsys):
    index.publish("toy", "1.0")
    path = "/files/toy-1.0-py3-none-any.whl"
    index.files[f"{path}?signature=secret"] = index.files[path]
    index.files["/simple/toy/"] = index.files["/simple/toy/"].replace(b"#", b"?signature=secret#")
    Downloads(Cache(tmp_path), Progress()).get(PyPI().wheel("toy", "1.0", "3.11"))
    log = capsys.readouterr().err
    assert f"GET {private}/simple/toy/\n" in log
    assert f"GET {index.origin}{path}?***\n" in log
    assert "secret" not in log


def test_a_conda_query_is_logged_without_the_password(index, private, tmp_path, capsys):
    index.channel("toy", "1.0")
    assert Conda(Cache(tmp_path)).versions("toy") == ["1.0"]
    log = capsys.readouterr().err
    assert f"ask {private}/conda/conda-forge for toy\n" in log
    assert "secret" not in log


@pytest.mark.docker
def test_each_step_of_a_container_is_logged_without_its_variables(project):
    project.matrix(
        "axes: {pillow: pillow==13.0.0, env: {a: {TOKEN: s3cret}}}\nsuites: []\nscripts: a.py"
    )
    project.write("a.py", "def run():\n    return 1")
    log = project.run("run", "--quick", "--verbose").stderr
    names = re.findall(r"create container (\S+) from imgmatrix", log)
    assert names
    for name in names:
        assert f"start container {name}: python" in log
        assert re.search(rf"remove container {name}|container {name} exited .* was removed", log)
    assert "s3cret" not in log
