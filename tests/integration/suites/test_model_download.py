"""A model's download from a made-up Hub names what went wrong."""

import os
import subprocess
import sys

import pytest
from servers import Quiet, serving
from support import ROOT

# The client reads HF_ENDPOINT when it is imported, so each download needs its own process.
DOWNLOAD = """
import pathlib, sys
from harness.errors import Error
from harness.packages.cache import Cache
from harness.packages.indexes.hub import pin_model
try:
    pin_model(sys.argv[1], Cache(pathlib.Path(sys.argv[2])))
except Error as error:
    print(error.cause)
"""


class Hub(Quiet):
    """The last part of a model's name says how it fails."""

    def do_GET(self):
        headers = {"X_Repo_Commit": "a" * 40, "ETag": "b" * 40}
        if "/gated/" in self.path:
            return self.answer(401, X_Error_Code="GatedRepo")
        if "/absent/" in self.path:
            return self.answer(404, X_Error_Code="RepoNotFound")
        if "/weightless/" in self.path and self.path.endswith(".safetensors"):
            return self.answer(404, X_Error_Code="EntryNotFound", **headers)
        if "/broken/" in self.path:
            return self.answer(200, b"not gzip", Content_Encoding="gzip", **headers)
        if "/cut/" in self.path:
            return self.answer(200, b"", Content_Length=1000, **headers)
        return self.answer(200, b"{}", **headers)

    do_HEAD = do_GET


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gated", "timm/gated is gated"),
        ("absent", "has no model timm/absent"),
        ("weightless", "timm/weightless has no model.safetensors"),
        ("broken", "Could not fetch config.json of the model timm/broken"),
        pytest.param("cut", "Could not fetch config.json", marks=pytest.mark.slow),
    ],
)
def test_a_failed_download_gives_its_cause(tmp_path, name, message):
    with serving(Hub) as port:
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", DOWNLOAD, f"timm/{name}", str(tmp_path)]
        said = subprocess.check_output(command, cwd=ROOT, env=os.environ | settings, text=True)
    assert message in said
