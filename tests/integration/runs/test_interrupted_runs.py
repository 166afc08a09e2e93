"""What is left when something goes wrong in mid-run, and how `run --resume` finishes the rest."""

import os
import signal
import subprocess
import time

import docker
import pytest
from servers import unique
from support import TWO_CELLS, WORK, containers, events, own_cache, row, wait_for

pytestmark = pytest.mark.engine

RUN = ("run", "-o", "out", "--budget", "1s")
# The fewest blocks that a round of one case in two cells has.
FIRST_BLOCKS = 12
# It waits for as long as a file lies beside it. A hidden folder is linked, so changes show.
WAITS = "import os, time\nwhile os.path.exists('.flags/wait'):\n    time.sleep(0.05)\n" + WORK


@pytest.fixture
def stuck(project):
    """A run that has measured its first case once, and waits in its second."""
    project.matrix(TWO_CELLS)
    project.write("first.py", WORK)
    project.write("second.py", WAITS)
    project.write(".flags/wait", "")
    host = project.start(*RUN)
    try:
        wait_for(lambda: len(events(project.folder / "out", "block")) >= FIRST_BLOCKS, 600)
        time.sleep(0.5)
        yield host
    finally:
        host.kill()
        host.communicate()


def resume(project, folder="out", **options):
    """The run ends whole, and all that had been measured is still in it."""
    before = events(project.folder / folder, "block")
    (project.folder / ".flags/wait").unlink(missing_ok=True)
    run = project.json("run", "--resume", "-o", folder, **options)
    assert run["complete"]
    assert {(r["status"], r["rounds"] >= 3) for r in run["results"]} == {("ok", True)}
    assert events(project.folder / folder, "block")[: len(before)] == before
    return run


@pytest.mark.docker
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_container_and_can_be_reported(project, stuck, number):
    assert len(containers(stuck)) == 2
    stuck.send_signal(number)
    assert stuck.wait(30) == 130
    assert "run --resume -o out" in stuck.stderr.read()
    assert containers(stuck) == []
    run = project.json("report", "out")
    assert run["complete"] is False
    assert row(run, "-b", "script/first")["ratio"] > 0
    assert row(run, "-b", "script/second")["status"] == "skipped"


@pytest.mark.docker
def test_a_host_that_is_killed_in_the_middle_of_a_line(project, stuck):
    found = docker.from_env().containers.get(containers(stuck)[0].id).attrs
    limits = [found["HostConfig"][name] for name in ("NetworkMode", "ReadonlyRootfs", "CapDrop")]
    assert limits == ["none", True, ["ALL"]]
    assert {mount["RW"] for mount in found["Mounts"] if mount["Type"] == "bind"} == {False}
    assert "Another imgmatrix" in project.run(*RUN, "--resume", status=2).stderr

    stuck.kill()
    wait_for(lambda: not containers(stuck), 30)
    stored = project.folder / "out/events.jsonl"
    stored.write_bytes(stored.read_bytes()[:-20])
    assert "incomplete" in project.run("report", "out").stdout
    assert "--resume" in project.run(*RUN, status=2).stderr
    resume(project)

    whole = stored.read_bytes()
    assert "nothing is left" in project.run(*RUN, "--resume").stderr
    assert stored.read_bytes() == whole


@pytest.mark.docker
def test_a_container_that_is_killed_from_outside(project, stuck):
    containers(stuck)[0].kill()
    (project.folder / ".flags/wait").unlink()
    assert stuck.wait(120) == 1
    assert "its worker was killed by SIGKILL" in " ".join(stuck.stdout.read().split())
    assert containers(stuck) == []
    resume(project)


@pytest.mark.docker
def test_cases_that_crash_hang_flood_or_run_out_of_memory(project):
    faults = {
        "segfault": ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
        "hang": ("import time; time.sleep(600)", "hung: no answer in 3 s"),
        "flood": ("while True: print('x' * 9999)", "hung: no answer in 3 s"),
        "memory": ("kept = [b'x' * (1 << 20) for _ in range(900)]", "ran out of memory"),
    }
    scripts = [project.write(f"{name}.py", code).name for name, (code, _) in faults.items()]
    project.write("first.py", WORK)
    project.matrix(
        f"axes: {{pillow: pillow==13.0.0, env: {{a: {{N: 1}}}}}}\nsuites: []\n"
        f"scripts: {[*scripts, 'first.py']}"
    )
    run = project.json(*RUN, "--timeout", "3s", status=1, env={"IMGMATRIX_MEMORY": "200M"})
    for name, (_, cause) in faults.items():
        assert cause in row(run, "-a", f"script/{name}")["reason"]
    assert row(run, "-a", "script/first")["rounds"] == 3
    assert (project.folder / "out/events.jsonl").stat().st_size < 100_000

    for name in faults:
        project.write(f"{name}.py", WORK)
    assert row(resume(project), "-a", "script/first")["rounds"] == 3


@pytest.fixture
def small_disk(project):
    folder = project.folder / "disk"
    folder.mkdir()
    as_root = [] if os.getuid() == 0 else ["sudo", "--non-interactive"]
    mount = [*as_root, "mount", "-t", "tmpfs", "-o", "size=2m,mode=1777", "none", folder]
    try:
        subprocess.run(mount, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"cannot mount a disk: {error}")
    yield folder
    subprocess.run([*as_root, "umount", "--lazy", folder], check=True)


def test_a_disk_that_fills_up(project, small_disk):
    project.matrix(TWO_CELLS)
    project.write("first.py", WORK)
    project.write("second.py", WAITS)
    flag = project.write(".flags/wait", "")
    host = project.start("run", "-o", "disk/out", "--budget", "1s")
    wait_for(lambda: len(events(small_disk / "out", "block")) >= FIRST_BLOCKS, 600)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "ballast").write_bytes(bytes(3 << 20))
    flag.unlink()
    errors = host.communicate(timeout=120)[1]
    assert host.returncode == 3
    assert "The disk is full at disk/out/events.jsonl" in errors
    assert project.engine == "local" or containers(host) == []
    (small_disk / "ballast").unlink()
    resume(project, "disk/out")


@pytest.mark.docker
@pytest.mark.network
def test_a_host_that_is_killed_while_it_compiles(project, index):
    """A package of its own makes the cell's image new, so that Pillow has to be compiled."""
    axes = "pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0, env: {a: {N: 1}}"
    project.matrix(f"axes: {{{axes}}}\nsuites: []\nscripts: first.py")
    project.write("first.py", WORK)
    project.run("build")
    index.publish(name := unique("extra"), "1.0")
    project.write(
        "matrix.yaml", f"axes: {{{axes}}}\nsuites: []\nscripts: first.py\npackages: {name}"
    )
    env = {**own_cache(project.folder), **index.settings}
    host = project.start(*RUN, env=env)
    wait_for(lambda: [c for c in containers(host) if c.status == "running"], 300)
    host.kill()
    assert "Compiling" in host.communicate()[1]
    wait_for(lambda: not containers(host), 30)
    assert list(project.folder.glob("cache/*/scratch/*"))

    (cell,) = resume(project, env=env)["cells"]
    docker.from_env().images.remove(cell["image"])
    assert not list(project.folder.glob("cache/*/scratch/*"))


@pytest.mark.network
def test_two_runs_at_once_on_one_cache_which_is_then_damaged(project, index):
    index.publish(name := unique("extra"), "1.0")
    text = f"axes: {{pillow: pillow==13.0.0}}\nsuites: transforms\npackages: {name}"
    project.matrix(text)
    env = {**own_cache(project.folder), **index.settings}
    command = ("run", "--quick", "--case", "transforms/decode-pil/500")
    hosts = [project.start(*command, env=env) for _ in range(2)]
    said = "".join(host.communicate(timeout=600)[1] for host in hosts)
    assert [host.returncode for host in hosts] == [0, 0], said
    for task in ("Encoding the corpus", "Building the cell"):
        assert sum(task in line and line.endswith(" ...") for line in said.splitlines()) == 1
    first, second = sorted(project.folder.glob("results/*"))

    photograph = next(project.folder.glob("cache/*/corpus/photos-500*/*.jpg"))
    photograph.write_bytes(photograph.read_bytes()[::-1])
    assert f"damaged: {photograph}" in project.run(*command, "-o", "after", env=env).stderr
    for run in (second, "after"):
        assert project.json("compare", first, run)["results"][0]["max_abs_diff"] == 0


@pytest.mark.network
@pytest.mark.parametrize(
    ("suffix", "fault", "cause"),
    [
        ("/", 429, "too many 429"),
        (".whl", 503, "too many 503"),
        (".whl", "cut", "IncompleteRead"),
        (".whl", "wrong", "the lock says"),
    ],
)
def test_an_index_that_keeps_failing(project, index, suffix, fault, cause):
    index.publish(name := unique("extra"), "1.0")
    axes = "axes: {pillow: pillow==13.0.0, env: {a: {N: 1}}}"
    project.matrix(f"{axes}\nsuites: []\nscripts: first.py\npackages: {name}")
    project.write("first.py", WORK)
    if suffix == ".whl":
        project.run("lock", env=index.settings)
    index.fault = lambda path: fault if path.endswith(suffix) else None
    assert cause in project.json(*RUN, status=3, env=index.settings)["error"]["message"]
    index.fault = lambda path: None
    assert project.json("run", "--resume", "--quick", "-o", "out", env=index.settings)["complete"]
