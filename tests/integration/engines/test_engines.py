"""Finding an engine, with real Docker and real Podman, and as a user who is not root."""

import json
import os
import pwd
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, TWO_CELLS, WORK, write_tar
from synthetic import typical

from harness.engines.docker import connection
from harness.errors import Error
from harness.packages.cache import Cache

SOCKET = connection.SYSTEM_SOCKETS["docker"]


def require(condition, why):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@pytest.fixture
def unnamed(tmp_path, monkeypatch):
    """No setting names an engine, and the system's sockets are not where they are looked for."""
    require(os.path.exists(SOCKET), "needs Docker at its usual socket")
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("DOCKER_CONFIG", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr(connection, "SYSTEM_SOCKETS", dict.fromkeys(("docker", "podman"), "/none"))
    return tmp_path


@pytest.mark.docker
def test_a_socket_where_rootless_docker_has_it(unnamed):
    (unnamed / "docker.sock").symlink_to(SOCKET)
    found = connection.connect("")
    assert found.command == ["docker", "--host", f"unix://{unnamed}/docker.sock"]
    assert not found.is_podman


@pytest.mark.docker
def test_contexts_and_docker_host_rank_as_in_the_cli(unnamed, monkeypatch):
    (unnamed / "docker.sock").symlink_to(SOCKET)
    for name, path in (("good", SOCKET), ("gone", unnamed / "gone.sock")):
        subprocess.run(
            ["docker", "context", "create", name, f"--docker=host=unix://{path}"], check=True
        )
    subprocess.run(["docker", "context", "use", "gone"], check=True)
    with pytest.raises(Error, match="Cannot reach"):
        connection.connect("")
    monkeypatch.setenv("DOCKER_CONTEXT", "good")
    assert connection.connect("").system == "linux"
    monkeypatch.setenv("DOCKER_CONTEXT", "misspelt")
    with pytest.raises(Error, match="misspelt"):
        connection.connect("")
    monkeypatch.delenv("DOCKER_CONTEXT")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{SOCKET}")
    assert connection.connect("").system == "linux"


@pytest.fixture
def user():
    """Runs imgmatrix as `nobody`, with copies of all that it may not read where it lies."""
    as_root = [] if os.getuid() == 0 else ["sudo", "--non-interactive"]
    may = shutil.which("setpriv") and subprocess.call([*as_root, "setpriv", "--version"]) == 0
    require(may, "needs root, to become another user")
    nobody, home = pwd.getpwnam("nobody"), Path(tempfile.mkdtemp(prefix="user-"))
    shutil.copytree(
        site.getsitepackages()[0], home / "site", ignore=shutil.ignore_patterns("*.pth")
    )
    for name in ("harness", "docker"):
        shutil.copytree(ROOT / name, home / "source" / name)
    (home / "work").mkdir()
    (home / "run").mkdir(0o700)
    shutil.copy(ROOT / "tests/cells/matrix.lock", home / "work")

    def become(*command, groups=()):
        who = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
        who.append(f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups")
        env = [f"HOME={home}", f"XDG_RUNTIME_DIR={home}/run", "PATH=/usr/bin:/bin:/usr/sbin"]
        env.append(f"PYTHONPATH={home}/source:{home}/site")
        whole = [*as_root, "setpriv", *who, "env", "-i", *env, *command]
        return subprocess.run(whole, cwd=home / "work", capture_output=True, text=True, check=False)

    def imgmatrix(*arguments, **options):
        subprocess.run(
            [*as_root, "chown", "-R", "--from", str(os.getuid()), "nobody", home], check=True
        )
        pythons = (
            os.path.realpath(sys.executable),
            "/usr/bin/python{}.{}".format(*sys.version_info),
        )
        python = next(p for p in pythons if become(p, "-c", "import json").returncode == 0)
        done = become(python, "-m", "harness", *arguments, **options)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
        return done

    imgmatrix.home, imgmatrix.become = home, become
    yield imgmatrix
    if (home / "run/libpod").exists():
        # It ends the process with which Podman holds this user's namespace open.
        become("podman", "system", "migrate")
    subprocess.run([*as_root, "rm", "-rf", home], check=False)


def furnish(user, project):
    """The user's cache gets the downloads, so that nothing is fetched with our settings."""
    project.folder = user.home / "work"
    project.matrix(TWO_CELLS.replace(", second.py", ""))
    project.write("first.py", f"{WORK}\n    return os.getuid()")
    project.run("build", "--engine", "local")
    lock = json.loads((project.folder / "matrix.lock").read_text())
    usual = Cache.default().root
    for file in (file for files in lock["parts"].values() for file in files):
        if (source := usual / "files" / file["sha256"] / file["filename"]).exists():
            place = user.home / ".cache/imgmatrix" / usual.name / "files" / file["sha256"]
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, place)


@pytest.mark.docker
def test_a_user_in_the_docker_group(user, project, new_project):
    built = new_project()
    built.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    built.run("build")
    furnish(user, project)
    run = json.loads(user("run", "--quick", "--json", groups=[os.stat(SOCKET).st_gid]).stdout)
    assert {result["output"] for result in run["results"]} == {str(pwd.getpwnam("nobody").pw_uid)}


@pytest.mark.docker
def test_rootless_podman_builds_runs_and_prunes(user, project, new_project):
    require(shutil.which("podman"), "Podman is not installed")
    furnish(user, project)
    if shutil.which("runc"):
        # crun refuses machines that have both versions of cgroups.
        project.write("../.config/containers/containers.conf", '[engine]\nruntime = "runc"')
    done = user("run", "--quick", "--json")
    assert "Podman runs the cells" in done.stderr
    run = json.loads(done.stdout)
    assert [result["status"] for result in run["results"]] == ["ok", "ok"]
    assert run["results"][1]["ratio"] > 2
    assert user.become("podman", "ps", "--all", "--quiet").stdout == ""
    assert user("shell", "*-b", "--", "python", "-c", "print(6 * 7)").stdout == "42\n"
    assert len(json.loads(user("prune", "--json").stdout)["images"]) == 2


ELSEWHERE = """
import builtins, os, platform, sys
platform.system, platform.machine = (lambda: "Darwin"), (lambda: "arm64")
del os.sched_getaffinity, os.sched_setaffinity
def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse)
from harness.cli.main import main
main()
"""


def test_what_another_system_is_told_works_there_does(project):
    def command(*words):
        arguments = [sys.executable, "-c", ELSEWHERE, *words]
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.run(
            arguments, cwd=project.folder, env=env, capture_output=True, text=True
        )

    typical(project.folder / "results/one").finish()
    write_tar(project.folder / "a.tar", [("a.cls", b"1")])
    assert command("init").returncode == 0
    refusal = command("run")
    assert (refusal.returncode, "Darwin on arm64" in refusal.stderr) == (3, True)
    for words in (
        "check --no-decode a.tar",
        "list",
        "lock",
        "ci github --install .",
        "report -o a.html",
        "compare results results",
        "history",
    ):
        assert words.split()[0] in refusal.stderr
        assert command(*words.split()).returncode == 0, words
    assert json.loads(command("doctor", "--json", "--python", sys.executable).stdout)["loaded"]
