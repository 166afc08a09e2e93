import shutil
import socket
import tarfile

import pytest
from surfaces import RELEASED


@pytest.fixture
def surface():
    """Give the oldest release's folder. A test of every release has this as a parameter."""
    return RELEASED / "surface-5e353ca"


@pytest.fixture
def user(project, surface):
    """Fill a project with the matrices, scripts, locks and runs that the release left."""
    shutil.copytree(surface / "project", project.folder, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "format-1/run", project.folder / "runs/format-1")
    with tarfile.open(surface / "runs.tar.xz") as archive:
        for member in archive:
            path = project.folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return project


@pytest.fixture
def offline():
    """Give variables that point both indexes to a port that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield dict.fromkeys(("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"), url)
