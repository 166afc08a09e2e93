"""What `upgrade` makes of two files before and after it measures, with the test's own indexes."""

import subprocess
import sys
from pathlib import Path

import pytest
from servers import open_index, unique
from uv import find_uv_bin

from harness.commands.loader_cells import choose_cells
from harness.commands.upgrade.environments import EnvironmentRange
from harness.commands.upgrade.writer import Writer
from harness.environment.readers import read_requirements
from harness.errors import InputError
from harness.packages.cache import Cache
from harness.packages.solve.refusals import compare_files
from harness.packages.solve.resolver import Resolver

PROJECT = "[project]\nname = 'mine'\ndependencies = ['core<3']"


@pytest.fixture
def read(project, index, monkeypatch):
    """Publish core 1.0 to 3.0, and app and tool, which each limit it. Return a file's reader."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.origin}/simple")
    monkeypatch.setenv("IMGMATRIX_CACHE", str(project.folder / "cache"))
    for version in ("1.0", "2.0", "3.0"):
        index.publish("core", version)
    index.publish("app", "1.0", requires=["core<2"])
    index.publish("tool", "1.0", requires=["core<2"])
    project.write("pyproject.toml", PROJECT)
    return lambda text, name="old.txt": read_requirements(project.write(name, text))


def between(old, new=None):
    return EnvironmentRange(Resolver(Cache.default()), "3.11", old, new)


def write_newest(old):
    sides, path = between(old), old.sources[0].path
    Writer(path, [old]).write(sides, sides.whole.after, {})
    return path.read_text()


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("app==1.0 core==1.0", "app==1.0 core==2.0", [("conflict", ("core", "app"))]),
        ("app==1.0 core==2.0", "app==1.0 core==3.0", []),
        ("app core==2.0", "app tool core==2.0", [("conflict", ("core", "tool"))]),
        ("core==1.0", "core==1.0 coer==1.0", [("missing", ("coer",))]),
        ("private==1.0 core==1.0", "private==1.0 core==2.0", []),
        ("-e. core==2.0", "-e. core==3.0", [("conflict", ("core", ""))]),
        ("core==1.0", "core==1.0+cu1", [("build", ("core",))]),
        ("core==1.0", "core==1.0 ./gone", [("line", ("gone",))]),
    ],
)
def test_only_the_faults_that_the_new_file_adds_count(read, old, new, faults):
    files = read("\n".join(old.split())), read("\n".join(new.split()), "new.txt")
    assert list(compare_files(Resolver(Cache.default()), *files, "3.11").faults) == faults


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        ("numpy==9.0", ("missing", ("numpy",))),
        ("core==1.0 core==2.0", ("conflict", ("core",))),
        ("app==1.0 core>=2", ("conflict", ("app", "core"))),
    ],
)
def test_a_new_file_that_has_no_solution_is_refused_as_by_pip(read, index, new, fault):
    index.publish("numpy", "1.0")
    sides = between(read("core==1.0"), read("\n".join(new.split()), "new.txt"))
    assert list(sides.change.faults) == [fault]


def test_pins_that_the_project_reads_from_the_file_itself_move_with_it(project, read):
    project.write("sub/setup.py", "setup(install_requires=open('../old.txt').readlines())")
    old = read("./sub\ncore==1.0\n")
    with pytest.raises(InputError, match="conflicts with"):
        Writer(Path("out.txt"), [old]).prepare(between(old), {"core": "3.0"}, {})
    assert write_newest(old) == "./sub\ncore==3.0\n"


def test_a_git_ref_a_build_and_a_line_for_another_system_are_moves(read):
    text = "core==1.0+cu{0}\ngit+https://git.test/clip.git@v{0}\nwin=={0}; os_name == 'nt'\napp"
    moved = between(read(text.format(1)), read(text.format(2), "new.txt")).moved
    assert (moved.in_cells, moved.elsewhere) == ([], ["clip", "core", "win"])


@pytest.mark.parametrize("text", ["-e .\ncore=={}\n", "core<3,=={}\n"])
def test_the_newest_releases_keep_the_limits_of_the_file_and_its_project(read, text):
    assert write_newest(read(text.format("1.0"))) == text.format("2.0")


def test_a_package_from_git_is_not_replaced_by_its_public_namesake(read):
    sides = between(read("app==1.0\ncore @ git+https://git.test/core.git"))
    assert sides.whole == ({"app": "1.0"},) * 2


def test_a_project_whose_limits_are_unknown_stops_the_upgrade(project, read):
    project.write("sub/setup.py", "setup(install_requires=computed())")
    with pytest.raises(InputError, match="limits are not known"):
        between(read("./sub\ncore==1.0"))


def test_the_file_keeps_its_mode_and_its_link(project, read):
    real = project.write("kept/real.txt", "core==1.0\n")
    real.chmod(0o600)
    (link := project.folder / "link.txt").symlink_to(real)
    write_newest(read_requirements(link))
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("core==3.0\n", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize("edited", ["old.txt", "base.txt", "out.txt", "pyproject.toml"])
def test_nothing_is_written_if_a_file_has_changed(project, read, edited):
    project.write("base.txt", "core==1.0")
    old, target = read("-e .\n-r base.txt"), project.write("out.txt", "")
    sides, writer = between(old), Writer(target, [old])
    project.write(edited, PROJECT.replace("3", "2") if edited.endswith("toml") else "# edited")
    with pytest.raises(InputError, match=f"{edited} changed"):
        writer.write(sides, sides.whole.after, {})
    assert "core" not in target.read_text()


def test_a_range_gets_a_pin_if_it_would_install_another_release_than_passed(read):
    old = read("core>=1\n")
    assert Writer(Path("old.txt"), [old]).prepare(between(old), {"core": "2.0"}, {}) == (
        b"core==2.0,>=1\n"
    )


def test_a_set_that_pip_would_refuse_is_not_written(read):
    old = read("app==1.0\ncore==1.0\n")
    with pytest.raises(InputError, match="conflicts with"):
        Writer(Path("old.txt"), [old]).write(between(old), {"app": "1.0", "core": "2.0"}, {})
    assert Path("old.txt").read_text() == "app==1.0\ncore==1.0\n"


@pytest.fixture(params=["wheels.pytorch.test", "mirror.test"])
def cu124(index, read, monkeypatch, request):
    """Like PyTorch's, this index ends at torch 2.6.0, and its builds need other libraries."""
    with open_index() as own:
        for version in ("1.0", "2.0", "3.0"):
            for library in ("nvidia_blas", "nvidia_sparse"):
                index.publish(library, version)
                page = index.files.pop(f"/simple/{library}/")
                path = f"/simple/{library.replace('_', '-')}/"
                index.files[path] = index.files.get(path, b"") + page
        for version in ("2.5.1", "2.6.0", "2.9.0"):
            index.publish("torch", version, requires=["nvidia-blas==3.0"])
        own.publish("torch", "2.5.1+cu124", requires=["nvidia-blas==1.0"])
        own.publish("torch", "2.6.0+cu124", requires=["nvidia-blas==2.0", "nvidia-sparse==2.0"])
        # Its host tells PyTorch's index from a mirror, so the server also acts as the proxy.
        url = f"http://{request.param}/whl/cu124"
        own.files[f"{url}/torch/"] = own.files["/simple/torch/"]
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, own.origin)
        yield f"--extra-index-url {url}\n"


def test_torch_moves_only_to_a_build_that_the_files_index_has(read, index, cu124):
    text = write_newest(read(f"{cu124}torch==2.5.1+cu124\nnvidia-blas==1.0\n"))
    assert text == (
        f"{cu124}torch==2.6.0+cu124\nnvidia-blas==2.0\n"
        'nvidia-sparse==2.0 ; platform_system == "Linux" and platform_machine == "x86_64"\n'
    )
    compile = [find_uv_bin(), "pip", "compile", "old.txt", "--no-cache", "--no-config"]
    indexes = [f"--default-index={index.origin}/simple", "--index-strategy=unsafe-best-match"]
    subprocess.run([*compile, *indexes], check=True)


def test_the_hashes_of_a_moved_torch_are_those_of_its_own_build(read, index, cu124):
    pins = "torch==2.5.1+cu124\nnvidia-blas==1.0\n"
    read(cu124 + pins, "in.txt")
    settings = [f"--default-index={index.origin}/simple", "--index-strategy=unsafe-best-match"]
    uv, settings = [find_uv_bin(), "pip"], [*settings, "--no-cache", "--no-config"]
    hashed = ["compile", "in.txt", "--generate-hashes", "--no-header"]
    text = subprocess.check_output([*uv, *hashed, *settings], text=True)
    assert "torch==2.6.0+cu124" in write_newest(read(cu124 + text))
    install = ["install", "--require-hashes", "--target=site", "--requirement=old.txt"]
    subprocess.run([*uv, *install, f"--python={sys.executable}", *settings], check=True)


def test_a_build_that_the_files_index_lacks_is_refused(read, cu124):
    old, new = (read(f"{cu124}torch=={v}+cu124", f"{v}.txt") for v in ("2.5.1", "2.9.0"))
    assert "no index has `torch==2.9.0+cu124`" in between(old, new).change.refusal


def test_an_empty_new_file_and_a_python_that_no_line_is_for_are_refused(project):
    project.write("old.txt", "six==1.16.0 ; python_version >= '3.12'")
    project.write("empty.txt", "# pip freeze failed")
    assert "names no package" in project.run("upgrade", "old.txt", "empty.txt", status=2).stderr
    assert "no line" in project.run("upgrade", "old.txt", "--python", "3.11", status=2).stderr


@pytest.mark.parametrize("python", ["3.9", "3.12"])
def test_init_and_tune_choose_the_same_python(project, index, read, python):
    name, tag = unique("only"), "cp" + python.replace(".", "")
    index.publish(name, "1.0", tag=f"{tag}-{tag}-manylinux2014_x86_64")
    read(f"--index-url {index.origin}/simple\n{name}==1.0", "r.txt")
    (cell,) = choose_cells(None, Path("loader.py"), Path("r.txt")).matrix.cells
    project.run("init", "--from", "r.txt", env={"no_proxy": "127.0.0.1"})
    assert project.json("list")["baseline"] == cell.id == f"py{python}-r.txt"
