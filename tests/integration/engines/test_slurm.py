"""The array jobs of docs/reference/runs.md, as they are written, on a real cluster of one node."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import ROOT, WORK, events, own_cache, wait_for, write_tar

pytestmark = [
    pytest.mark.slow,
    pytest.mark.network,
    pytest.mark.skipif(
        os.getuid() != 0 or not shutil.which("slurmctld"), reason="needs root, and slurm-wlm"
    ),
]
PAGE = ROOT / "docs/reference/runs.md"
RUN_JOB, CHECK_JOB = re.findall(r"(?s)```sh\n(.*?)```", PAGE.read_text())
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(64))
        config = CONFIG.format(folder=folder, ports=(free_port(), free_port()))
        (folder / "slurm.conf").write_text(config)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        munge = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket"]
        munge += [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
            daemon = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(daemon.terminate)
            wait_for((folder / "munge.socket").exists)
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle\n")
        yield
        slurm("scancel", "--partition=all")


def run_and_requeue(project, job, is_halfway):
    """Run a block of the docs, and requeue its second task once that is halfway."""
    command = project.write("bin/imgmatrix", f'#!/bin/sh\nexec {sys.executable} -m harness "$@"\n')
    command.chmod(0o755)
    (project.folder / "imgmatrix").symlink_to(own_cache(project.folder)["IMGMATRIX_CACHE"])
    env = {"PATH": f"{command.parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        ["sh", "-c", job],
        cwd=project.folder,
        env={**os.environ, **env, "TMPDIR": str(project.folder)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            wait_for(is_halfway, 600)
            task = slurm("squeue", "--noheader", "--states=running", "--format=%i").strip()
            assert task.endswith("_2")
            slurm("scontrol", "requeue", task)
            printed = shell.communicate(timeout=1200)[0]
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)
    assert "Restarts=1" in slurm("scontrol", "show", "job", task)
    return shell.returncode, printed


def test_a_matrix_in_an_array_job(cluster, project):
    envs = {name: {"N": 1 if name == "a" else 4} for name in "abcdefghi"}
    project.matrix(f"axes: {{pillow: pillow==13.0.0, env: {envs}}}\nsuites: []\nscripts: work.py")
    project.write("work.py", f"{WORK}\n    return 1")
    second = project.folder / "parts/2"
    status, printed = run_and_requeue(project, RUN_JOB, lambda: events(second, "block"))
    assert status == 0, printed
    assert (len(events(second, "resume")), len(events(second, "end"))) == (1, 1)
    merged = project.json("report")
    verdicts = [result["verdict"] for result in merged["results"] if result["cell"][-1] != "a"]
    assert (merged["complete"], verdicts) == (True, ["slower"] * 8)


def test_a_check_in_an_array_job(cluster, project):
    photo = (ROOT / "tests/regressions/scene_large.jpg").read_bytes()
    for shard in range(4):
        files = [(f"{shard}-{n}.jpg", photo[: 9000 if n == 7 else None]) for n in range(600)]
        write_tar(project.folder / f"shards/{shard}.tar", files)
    second = project.folder / "checked/2.json"
    status, printed = run_and_requeue(project, CHECK_JOB, second.exists)
    assert status == 1, printed
    assert json.loads(second.read_text())["samples"] == 600
    merged = project.json("merge", "checked", status=1)
    assert merged["samples"] == 2400
    assert sorted(problem["key"] for problem in merged["problems"]) == ["0-7", "1-7", "2-7", "3-7"]
