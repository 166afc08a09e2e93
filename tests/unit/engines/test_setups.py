"""Engines and cgroups that are set up in other ways than a plain Docker on a plain machine."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.engines import host
from harness.engines.docker import connection
from harness.engines.docker.connection import Connection
from harness.engines.docker.run import Image, _host_config
from harness.engines.target import Launch

CONTAINERD = {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}


def connected(**info):
    api = SimpleNamespace(
        info=lambda: {"DockerRootDir": "/data/docker", **info},
        base_url="mock",
        version=dict,
        create_host_config=dict,
    )
    return Connection(api, None)


def settings(**info):
    return _host_config(Image(connected(**info), "id", "name"), Launch(()))


def test_only_the_snap_goes_without_no_new_privileges():
    assert "no-new-privileges" in settings()["security_opt"]
    snap = settings(DockerRootDir="/var/snap/docker/common/var-lib-docker")
    assert snap["security_opt"] == ["label=disable"]


def test_a_container_has_the_callers_identity(monkeypatch):
    monkeypatch.setattr(os, "getgroups", lambda: [20, 4242])
    assert (settings()["group_add"], settings()["userns_mode"]) == (["20", "4242"], None)
    assert settings(SecurityOptions=["name=userns"])["userns_mode"] == "host"
    assert settings(SecurityOptions=["name=rootless"])["group_add"] == []


def test_a_shell_has_it_too(monkeypatch):
    monkeypatch.setattr(os, "getgroups", lambda: [4242])
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("subprocess.call", set)
    words = Image(connected(SecurityOptions=["name=userns"]), "id", "name").shell(Launch(()))
    assert {"--group-add=4242", "--userns=host", "--security-opt=label=disable"} <= words


@pytest.mark.parametrize(
    ("info", "config", "folder"),
    [
        ({}, 'root = "/big"', "/data/docker"),
        (CONTAINERD, "", "/var/lib/containerd"),
        (CONTAINERD, 'root = "/big"', "/big"),
        ({**CONTAINERD, "SecurityOptions": ["name=rootless"]}, "", "/data/docker"),
        ({**CONTAINERD, "Containerd": {"Address": "/run/docker/containerd/s"}}, "", "/data/docker"),
    ],
)
def test_the_disk_is_checked_where_the_images_are(monkeypatch, info, config, folder):
    monkeypatch.setattr(connection, "read_text", lambda path: config)
    assert connected(**info).root_folder == Path(folder)


@pytest.mark.parametrize(
    "files",
    [
        {
            "/proc/self/cgroup": "0::/slurmstepd.scope/job_7/step_batch/task_0\n",
            "/sys/fs/cgroup/slurmstepd.scope/job_7/memory.max": "2000000000\n",
            "/sys/fs/cgroup/slurmstepd.scope/job_7/step_batch/memory.max": "max\n",
            "/sys/fs/cgroup/slurmstepd.scope/job_7/cpu.max": "150000 100000\n",
            "/sys/fs/cgroup/slurmstepd.scope/cpu.max": "max 100000\n",
        },
        {
            "/proc/self/cgroup": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n0::/\n",
            "/sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
            "/sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": "2000000000\n",
            "/sys/fs/cgroup/cpu/slurm/job_7/cpu.cfs_quota_us": "150000\n",
            "/sys/fs/cgroup/cpu/slurm/job_7/cpu.cfs_period_us": "100000\n",
        },
        {
            "/proc/self/cgroup": "0::/\n",
            "/sys/fs/cgroup/memory.max": "2000000000\n",
            "/sys/fs/cgroup/cpu.max": "150000 100000\n",
        },
    ],
    ids=["slurm-v2", "slurm-v1", "container"],
)
def test_the_limits_of_our_own_cgroup_count(monkeypatch, files):
    files = {"/proc/meminfo": "MemAvailable: 500000000 kB", **files}
    monkeypatch.setattr(host, "read_text", lambda path: files.get(path, ""))
    assert (host.memory_bytes(), host.cpu_quota()) == (2_000_000_000, 1.5)
