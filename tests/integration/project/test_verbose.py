"""What `--verbose` shows of a real run."""

import json
import re

import docker
import pytest
from servers import unique


@pytest.mark.docker
@pytest.mark.network
def test_a_run_logs_subprocesses_downloads_and_containers_but_no_password(project, index):
    index.login = "me:index-secret"
    index.publish(name := unique("logged"), "1.0")
    address = index.origin.replace("://", f"://{index.login}@")
    env = {**index.settings, "PIP_EXTRA_INDEX_URL": f"{address}/simple"}
    project.write("one.py", "def run():\n    return 1")
    project.matrix(
        f"axes: {{pillow: pillow==13.0.0}}\nsuites: []\nscripts: one.py\npackages: {name}"
    )
    done = project.run("run", "-v", "--quick", "--json", env=env)
    (cell,) = json.loads(done.stdout)["cells"]
    docker.from_env().images.remove(cell["image"])
    log = "\n".join(re.findall(r"^[\d:]{8} (harness\..*)", done.stderr, re.MULTILINE))
    assert re.search(r"^harness\.subprocess: start \S*uv ", log, re.MULTILINE)
    assert re.search(rf"^harness\.packages\S*: GET .*{name}-1\.0", log, re.MULTILINE)
    assert re.search(rf"^harness\.engines.*container.*{cell['image']}", log, re.MULTILINE)
    assert "index-secret" not in done.stdout + done.stderr
