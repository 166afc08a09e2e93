"""Downloads from a mirror on the loopback address."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.cli.output import say
from harness.errors import BuildError, Error
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.progress import Progress

CONTENT = b"package" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILE = File("conda-forge/noarch", "a", "1", "a-1-0.conda", SHA256, len(CONTENT))


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"cut": CONTENT[:100], "wrong": CONTENT[::-1]}.get(fault, CONTENT))

    def log_message(self, *details):
        pass


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "XDG_CONFIG_HOME",
        "PIP_CONFIG_FILE",
        "PIP_INDEX_URL",
        "CONDARC",
        "CONDA_CHANNEL_ALIAS",
    ):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def mirror(home, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.paths, server.faults = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://user:secret@127.0.0.1:{server.server_port}/conda"
        (home / ".condarc").write_text(f"channel_alias: {address}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def get(tmp_path):
    return lambda: Downloads(Cache(tmp_path / "cache"), Progress()).get(FILE)


def test_a_file_comes_from_the_users_mirror_once(mirror, get):
    assert get().read_bytes() == get().read_bytes() == CONTENT
    assert mirror.paths == ["/conda/conda-forge/noarch/a-1-0.conda"]


@pytest.mark.parametrize("fault", [503, 429, "cut", "wrong"])
def test_a_passing_fault_is_retried(mirror, get, fault):
    mirror.faults = [fault]
    assert get().read_bytes() == CONTENT
    assert len(mirror.paths) == 2


def test_a_file_with_the_wrong_hash_is_never_kept(mirror, get, tmp_path):
    mirror.faults = ["wrong"] * 3
    with pytest.raises(Error, match=f"the lock says {SHA256}"):
        get()
    assert not [path for path in (tmp_path / "cache/files").rglob("*") if path.is_file()]


def test_a_missing_file_costs_only_its_cells_and_shows_no_password(mirror, get, capsys):
    mirror.faults = [404]
    with pytest.raises(BuildError, match=r"a-1-0\.conda: 404") as caught:
        get()
    say(str(caught.value))
    assert "secret" not in capsys.readouterr().err


def test_a_damaged_cache_entry_is_downloaded_again(mirror, get):
    get().write_bytes(b"damaged")
    assert get().read_bytes() == CONTENT
