"""A case changes none of the user's files, and leaves no process behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, Project, row, wait_for

from harness.engines.local.confined import landlock
from harness.engines.local.confined.start import supervised, why_unusable
from harness.engines.local.confined.supervisor import LANDLOCK, NAMESPACE, Confinement
from harness.engines.local.run import Prefix
from harness.engines.target import Launch, Mount
from harness.errors import Error
from harness.measure.handover import HandoverPipes
from harness.measure.worker import Runtime, Worker

# It tries each kind of change in the folder `place`, and returns the names of those that worked.
CHANGES = """
import os, pathlib, shutil, subprocess

def changes(place):
    file, other = os.path.join(place, "000.txt"), os.path.join(place, "001.txt")

    def through_link():
        os.symlink(os.path.abspath(file), "link")
        os.chmod("link", 0o640)

    def through_hard_link():
        os.link(file, "hard")
        pathlib.Path("hard").write_text("lost")

    attempts = {
        "overwrite": lambda: pathlib.Path(file).write_text("lost"),
        "append": lambda: open(file, "a").close(),
        "truncate": lambda: os.truncate(file, 1),
        "create": lambda: pathlib.Path(place, "new").touch(),
        "mkdir": lambda: os.mkdir(os.path.join(place, "folder")),
        "chmod": lambda: os.chmod(file, 0o600),
        "fchmod": lambda: os.fchmod(os.open(file, os.O_RDONLY), 0o604),
        "chmodat": lambda: os.chmod("000.txt", 0o660, dir_fd=os.open(place, os.O_RDONLY)),
        "chown": lambda: os.chown(file, os.getuid(), -1),
        "utime": lambda: os.utime(file, (1, 1)),
        "link": through_link,
        "hard link": through_hard_link,
        "shell": lambda: subprocess.run(["sh", "-c", 'echo > "$0"', file], check=True),
        "copy": lambda: shutil.copy2(other, file),
        "rename": lambda: os.rename(other, other + ".old"),
        "delete": lambda: os.unlink(file),
    }
    worked = []
    for name, attempt in attempts.items():
        try:
            attempt()
        except (OSError, subprocess.CalledProcessError):
            continue
        worked.append(name)
    return worked
"""
KINDS = 16
STRAY = """
import subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(600)", {mark!r}]
quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
subprocess.Popen(sleep, start_new_session=True, **quiet)
"""


def fill(folder, count=2):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"{number:03}.txt").write_text("precious")
    return folder


def state(*folders):
    """The change time moves with a file's content, mode, owner, times and links."""
    return {path: path.stat().st_ctime_ns for top in folders for path in (top, *top.rglob("*"))}


def processes_with(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if mark.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found


@pytest.fixture
def mark():
    word = f"stray-{os.urandom(8).hex()}"
    yield word
    for pid in processes_with(word):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture(params=[NAMESPACE, LANDLOCK])
def confined(request, tmp_path):
    """Runs Python code under one mechanism, and returns what it prints as JSON."""
    if problem := why_unusable(request.param):
        pytest.skip(f"this kernel does not allow {request.param}: {problem}")

    def run(code, offline=False):
        scratch = str(fill(tmp_path / "scratch", 0).resolve())
        how = Confinement(
            mechanism=request.param, writable=[scratch], hide_gpu=True, offline=offline, replaced={}
        )
        with supervised([sys.executable, "-c", code], {"PATH": os.defpath}, how) as process:
            printed, errors = process.stdout.read(), process.stderr.read()
        assert process.returncode == 0, errors.decode()
        return json.loads(printed or "null")

    return run


def test_no_kind_of_change_reaches_a_users_file(confined, tmp_path):
    data = fill(tmp_path / "my data")
    before = state(data)
    assert confined(f"{CHANGES}\nprint(changes({str(data)!r}))") == []
    assert state(data) == before


def test_each_kind_of_change_works_in_the_working_folder(confined):
    made = "os.mkdir('own'); [pathlib.Path(f'own/00{n}.txt').write_text('x') for n in (0, 1)]"
    code = f"{CHANGES}\n{made}\nprint(len(changes('own')))"
    # The first Landlock allows no link from one folder to another.
    assert confined(code) >= KINDS - (landlock.version() == 1)


def test_shared_memory_and_the_peak_counter_stay_writable(confined):
    code = """
import multiprocessing, multiprocessing.shared_memory as shared
multiprocessing.Lock()
shared.SharedMemory(create=True, size=8).unlink()
print(open("/proc/self/clear_refs", "w").write("5"))
"""
    assert confined(code) == 1


def test_a_build_reaches_no_server(confined, index):
    if landlock.version() < 4:
        pytest.skip("this kernel cannot take the network away")
    port = index.origin.rpartition(":")[2]
    code = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})))"
    assert confined(code) == 0
    assert confined(code, offline=True) != 0


def test_a_process_in_its_own_session_ends_with_the_program(confined, mark):
    assert confined(STRAY.format(mark=mark) + "print(1)") == 1
    assert processes_with(mark) == []


def test_a_namespace_has_temporary_folders_of_its_own_and_shows_the_users_read_only():
    if problem := why_unusable(NAMESPACE):
        pytest.skip(problem)
    for top in ("/tmp", "/dev/shm"):
        with tempfile.TemporaryDirectory(dir=top) as folder:
            before, new = state(fill(Path(folder))), f"{folder}.new"
            code = f"{CHANGES}\nopen({new!r}, 'w')\nprint(changes({folder!r}))"
            with Prefix(Path(sys.prefix)).start(Launch(["-c", code])) as process:
                assert process.read_line(60) == b"[]", process.error_tail
            assert state(Path(folder)) == before
            assert not os.path.exists(new)


@pytest.mark.parametrize("name", [NAMESPACE, LANDLOCK])
def test_workers_can_wake_each_other(tmp_path, monkeypatch, name):
    if problem := why_unusable(name):
        pytest.skip(problem)
    monkeypatch.setattr("harness.engines.local.confined.start.mechanism", lambda: name)
    with HandoverPipes(["cell"], tmp_path) as handover:
        worker = Worker(Runtime("cell", Prefix(Path(sys.prefix))), (), [handover.mount], None)
        with contextlib.closing(worker):
            handover.connect(worker)
        assert handover.reaches([("cell", "case")])


def test_data_that_landlock_cannot_protect_is_refused(monkeypatch):
    monkeypatch.setattr("harness.engines.local.confined.start.mechanism", lambda: LANDLOCK)
    with pytest.raises(Error, match="Move it out of /dev/shm"):
        Prefix(Path(sys.prefix)).start(Launch(["-V"], [Mount("data", Path("/dev/shm/photos"))]))


def test_a_kernel_with_neither_mechanism_stops_before_any_work(tmp_path):
    """The command runs under a filter that answers as a kernel without both does."""
    program = """
import ctypes, os, struct, sys
UNSHARE, LANDLOCK, ALLOW, NO_SUCH_CALL = 272, 444, 0x7FFF0000, 0x50000 | 38
steps = [(0x20, 0, 0), (0x15, 2, UNSHARE), (0x15, 1, LANDLOCK), (6, 0, ALLOW), (6, 0, NO_SUCH_CALL)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBxI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.executable, [sys.executable, "-m", "harness", "run", "--engine", "local"])
"""
    project = Project(tmp_path, "local")
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: [s.py]")
    project.write("s.py", "def run(): return 1")
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "neither a mount namespace (unshare: Function not implemented) nor Land" in done.stderr
    assert "--engine docker" in done.stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.engine
@pytest.mark.parametrize("name", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_scripts_and_loaders_change_nothing_of_the_users(tmp_path, name, mark):
    project = Project(tmp_path / "project", name)
    kept = [fill(project.folder / "large", 201), fill(project.folder / ".hidden")]
    kept += [fill(tmp_path / "data"), fill(project.folder / "small")]
    script = """
def run():
    pathlib.Path("/tmp/made-by-a-case.txt").write_text("as in a container")
    pathlib.Path("small/000.txt").write_text("a copy")
    return changes("large") + changes(".hidden")
"""
    if name == "local" and why_unusable(NAMESPACE):
        script = script.replace("/tmp/", "")
    loader = """
def load(data):
    assert open(data + "/000.txt").read() == "precious"
    assert not changes(data)
    return [[1.0, 2.0]] * 4
"""
    project.write("script.py", CHANGES + STRAY.format(mark=mark) + script)
    project.write("loader.py", CHANGES + loader)
    project.matrix("""
        axes: {pillow: pillow==13.0.0}
        suites: []
        scripts: [script.py]
        loaders: [loader.py:load]
        data: [../data]
    """)
    before = state(*kept)
    document = project.json("run", "--quick")
    assert {each["status"] for each in document["results"]} == {"ok"}
    assert len(document["results"]) > 1
    assert row(document, "", "script/script")["output"] == "[]"
    assert state(*kept) == before
    assert not os.path.exists("/tmp/made-by-a-case.txt")
    assert processes_with(mark) == []


@pytest.mark.engine
@pytest.mark.parametrize("name", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_a_disk_that_is_mounted_inside_the_project_is_read_only_too(tmp_path, name):
    project, disk = Project(tmp_path, name), fill(tmp_path / ".my disk", 0)
    if subprocess.run(["mount", "-t", "tmpfs", "none", disk], capture_output=True).returncode:
        pytest.skip("only root can mount a disk")
    try:
        before = state(fill(disk))
        project.write("s.py", f"{CHANGES}\nprint(len(os.listdir('.my disk')), changes('.my disk'))")
        project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: [s.py]")
        assert row(project.json("run", "--quick"), "", "script/s")["output"] == "2 []\n"
        assert state(disk) == before
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.engine
def test_a_killed_host_leaves_no_process_of_a_case(tmp_path, mark):
    project = Project(tmp_path, "local")
    project.write("s.py", STRAY.format(mark=mark) + "import time; time.sleep(600)")
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: [s.py]")
    with project.start("run", "--quick") as host:
        try:
            wait_for(lambda: processes_with(mark) or host.poll() is not None, 1200)
            assert host.poll() is None
        finally:
            host.kill()
    wait_for(lambda: not processes_with(mark))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stalled_pipe_ends_with_the_host(tmp_path, mark, number):
    project = Project(tmp_path, "local")
    project.write("fetch.py", STRAY.format(mark=mark) + "subprocess.run(sleep)")
    with project.start("check", "--no-decode", f"pipe:{sys.executable} fetch.py") as host:
        try:
            wait_for(lambda: len(processes_with(mark)) == 2)
        finally:
            host.send_signal(number)
    wait_for(lambda: not processes_with(mark))


@pytest.mark.parametrize(
    ("has_stand_ins", "own", "seen"),
    [(False, {}, "2,3"), (True, {}, ""), (True, {"CUDA_VISIBLE_DEVICES": "0"}, "")],
)
def test_a_cell_keeps_to_its_jobs_gpus_and_has_none_with_stand_ins(
    monkeypatch, has_stand_ins, own, seen
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    launch = Launch(["-c", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"], variables=own)
    with Prefix(Path(sys.prefix), has_stand_ins=has_stand_ins).start(launch) as process:
        assert process.read_line(60) == seen.encode()
