"""doctor on interpreters that really have each fault. They are copies of torch-less cells."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from environments import (
    FORK,
    IJG_UNDER_TURBO,
    IJG_WHEEL,
    OLD_WHEEL,
    WHEEL,
    at_import_of_pillow,
    libjpeg,
    site,
)
from support import ROOT, wait_for

pytestmark = pytest.mark.engine


def everything_in(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("glob", "pillow", "simd"),
    [(FORK, "12.1.1.post0", "avx2"), (WHEEL, "13.0.0", "none"), (OLD_WHEEL, "9.4.0", "none")],
)
def test_a_working_environment_has_no_problems(doctor, cell, glob, pillow, simd):
    loaded = doctor(cell(glob))["loaded"]
    assert (loaded["pillow"], loaded["simd"], loaded["torch"]) == (pillow, simd, None)
    assert loaded["jpeg"] == loaded["jpeg_headers"]
    assert loaded["jpeg"].startswith("libjpeg-turbo")


def test_the_default_is_python_on_path_and_nothing_is_written(project, copy, tmp_path):
    environment = copy(WHEEL)
    for cache in list(environment.rglob("__pycache__")):
        shutil.rmtree(cache)
    before = everything_in(tmp_path)
    env = {
        "PATH": str(environment / "bin"),
        "IMGMATRIX_CACHE": str(tmp_path / "cache"),
        "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
    }
    text = project.run("doctor", env=env, engine=False).stdout
    assert text.startswith(str(environment / "bin/python"))
    assert "pillow 13.0.0" in text
    assert text.endswith("No problems found.\n")
    assert everything_in(tmp_path) == before


@pytest.mark.parametrize(
    ("first", "last", "runs"),
    [(FORK, WHEEL, "pillow 13.0.0"), (WHEEL, FORK, "pillow-simd 12.1.1.post0")],
)
def test_pillow_and_the_fork_overwrite_each_other(doctor, cell, copy, first, last, runs):
    environment = copy(first)
    shutil.copytree(site(cell(last)), site(environment), dirs_exist_ok=True)
    (problem,) = doctor(environment, "pillow-overwritten")["problems"]
    assert f"the code that runs is {runs}" in problem["message"]
    assert "uninstall -y pillow pillow-simd" in problem["cure"]


def test_pillow_in_the_user_site_hides_the_fork(doctor, cell, copy, tmp_path):
    environment = copy(WHEEL)
    user_site = tmp_path / "user/lib/python3.11/site-packages"
    shutil.move(site(environment), user_site)
    # After the user site comes the system's, which this link stands for.
    shutil.copytree(site(cell(FORK)), tmp_path / "system")
    (user_site / "system.pth").write_text(str(tmp_path / "system"))
    env = {"PYTHONUSERBASE": str(tmp_path / "user")}
    (problem,) = doctor(environment, "pillow-overwritten", env=env)["problems"]
    assert f"Pillow 13.0.0 in {user_site} hides it" in problem["message"]


def test_the_fork_may_hide_pillow(doctor, cell):
    paths = f"{site(cell(FORK))}:{ROOT}"
    assert doctor(cell(WHEEL), env={"PYTHONPATH": paths})["loaded"]["simd"] == "avx2"


def test_an_empty_pillow_that_keeps_pip_away_is_no_problem(doctor, copy):
    environment = copy(FORK)
    record = site(environment) / "pillow-12.1.1.dist-info/RECORD"
    record.parent.mkdir()
    record.write_text("pillow-12.1.1.dist-info/METADATA,,\n")
    record.with_name("METADATA").write_text("Name: pillow\nVersion: 12.1.1\n")
    assert doctor(environment)["loaded"]["distribution"] == "pillow-simd"


def test_removing_one_of_the_two_removes_both(doctor, copy):
    environment = copy(FORK)
    shutil.rmtree(site(environment) / "PIL")
    found = doctor(environment, "pillow-missing")
    assert "pillow-simd is listed as installed" in found["problems"][0]["message"]
    assert found["loaded"]["pillow"] is None


def test_a_libjpeg_of_another_kind_than_the_headers(doctor, cell):
    found = doctor(cell(IJG_UNDER_TURBO), "jpeg-mismatch", "decode-fails", "jpeg-no-simd")
    mismatch, decode, _ = (problem["message"] for problem in found["problems"])
    assert "headers of libjpeg-turbo 3.2.0, and loads ijg 9e" in mismatch
    assert "broken data stream" in decode
    assert "Do not set ImageFile.LOAD_TRUNCATED_IMAGES" in decode
    assert "black image" in decode


def test_an_error_that_is_already_hidden(doctor, copy):
    environment = copy(IJG_UNDER_TURBO)
    code = "from PIL import ImageFile; ImageFile.LOAD_TRUNCATED_IMAGES = True"
    (site(environment) / "sitecustomize.py").write_text(code)
    found = doctor(environment, "jpeg-mismatch", "decode-fails", "jpeg-no-simd")
    assert "Something here sets" in found["problems"][1]["message"]


def test_a_libjpeg_of_another_release_than_the_headers(doctor, cell):
    found = doctor(cell("*-avx2-turbo2.1.4-headers.turbo3.2.0"), "jpeg-mismatch")
    assert found["loaded"]["jpeg"] == "libjpeg-turbo 2.1.4"
    assert found["loaded"]["decode_error"] is None


def test_a_preloaded_libjpeg_by_a_relative_path(doctor, cell, project):
    shutil.copy(
        libjpeg(cell("*-avx2-turbo2.1.4-headers.turbo3.2.0")), project.folder / "libjpeg.so"
    )
    found = doctor(cell(FORK), "jpeg-mismatch", env={"LD_PRELOAD": "./libjpeg.so"})
    assert found["loaded"]["jpeg_file"] == str(project.folder / "libjpeg.so")
    assert "out of LD_PRELOAD" in found["problems"][0]["cure"]


def test_a_libjpeg_with_no_simd(doctor, cell):
    assert "ijg 9d" in doctor(cell(IJG_WHEEL), "jpeg-no-simd")["problems"][0]["message"]


def test_simd_that_is_turned_off(doctor, cell):
    found = doctor(cell(WHEEL), "jpeg-no-simd", env={"JSIMD_FORCENONE": "1"})
    assert "Unset JSIMD_FORCENONE" in found["problems"][0]["cure"]


def test_the_fork_without_avx2(doctor, cell):
    cell(FORK)
    found = doctor(cell("*-sse4-*"), "no-avx2")
    assert found["loaded"]["simd"] == "sse4"
    assert 'CC="cc -mavx2"' in found["problems"][0]["cure"]


def test_an_import_that_lacks_its_library(doctor, copy):
    environment = copy(WHEEL)
    libjpeg(environment).unlink()
    found = doctor(environment, "import-fails")
    assert "cannot open shared object file" in found["problems"][0]["message"]
    assert found["loaded"]["numpy"]


def test_an_import_that_crashes(doctor, copy):
    environment = copy(WHEEL)
    # The linker maps what the header promises, and dies at the first page that is not there.
    os.truncate(next(site(environment).glob("PIL/_imaging.*.so")), 1 << 16)
    (problem,) = doctor(environment, "import-fails")["problems"]
    assert "`import PIL.Image` fails: crashed: killed by SIG" in problem["message"]
    assert "PIL/Image.py" in problem["details"]


def test_an_import_that_hangs(doctor, copy):
    environment = copy(WHEEL)
    at_import_of_pillow(environment, "import ctypes; ctypes.PyDLL(None).pause()")
    found = doctor(environment, "import-fails", options=["--timeout", "8s"])
    assert "hung: no answer in 8 s" in found["problems"][0]["message"]


def test_a_killed_doctor_leaves_no_hung_import_behind(project, copy, tmp_path):
    environment, pid = copy(WHEEL), tmp_path / "pid"
    at_import_of_pillow(
        environment,
        f"import ctypes, os; os.symlink(str(os.getpid()), '{pid}'); ctypes.PyDLL(None).pause()",
    )
    process = project.start("doctor", "--python", environment, engine=False)
    wait_for(pid.is_symlink)
    time.sleep(0.2)
    assert Path("/proc", os.readlink(pid)).exists()
    process.kill()
    process.communicate()
    wait_for(lambda: not Path("/proc", os.readlink(pid)).exists(), 20)


def test_python_that_dies_at_its_start(doctor, copy):
    environment = copy(WHEEL)
    (site(environment) / "crash.pth").write_text("import ctypes; ctypes.string_at(0)")
    assert "SIGSEGV" in doctor(environment, "startup-fails")["problems"][0]["message"]


@pytest.mark.parametrize(("module", "options"), [("cv2", []), ("camera", ["--import", "camera"])])
def test_decoding_that_depends_on_import_order(doctor, cell, copy, module, options):
    environment = copy(FORK)
    # Its symbols have the same version as libjpeg-turbo's, so the linker takes them for those.
    library = libjpeg(cell("*-ijg8d-*"))
    code = f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL)"
    (site(environment) / f"{module}.py").write_text(code)
    found = doctor(environment, "import-order", options=options)
    (problem,) = found["problems"]
    assert found["loaded"]["decode_error"] is None
    assert "broken data stream" in problem["message"]
    assert "black image" in problem["message"]
    assert f"Import PIL.Image before {module}" in problem["cure"]


def test_an_import_that_works_only_after_another(doctor, copy):
    environment = copy(WHEEL)
    library = libjpeg(environment).rename(environment / "libjpeg.so")
    (site(environment) / "cv2.py").write_text(f"import ctypes; ctypes.CDLL({str(library)!r})")
    (problem,) = doctor(environment, "import-order")["problems"]
    assert "Import cv2 before PIL.Image" in problem["cure"]


def test_without_proc_it_says_what_it_could_not_check(doctor, copy):
    environment = copy(WHEEL)
    (site(environment) / "sitecustomize.py").write_text(
        "import os, sys\n"
        "del os.waitid\n"
        "def refuse(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).startswith('/proc/'):\n"
        "        raise FileNotFoundError(2, 'No such file or directory', arguments[0])\n"
        "sys.addaudithook(refuse)\n"
        "exists = os.path.exists\n"
        "os.path.exists = lambda path: not str(path).startswith('/proc/') and exists(path)\n"
    )
    found = doctor(environment)
    assert (found["loaded"]["pillow"], found["loaded"]["jpeg"]) == ("13.0.0", None)
    assert "which libjpeg Pillow loads" in found["notes"][0]["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--python", "no/such/python"], "neither a program nor"),
        (["--python", "."], "neither a program nor"),
        (["--python", shutil.which("false")], "does not run as Python"),
        (["--python", shutil.which("echo")], "does not run as Python"),
        (["--python", sys.executable, "--import", "no_such_module"], "has no module"),
        (["--import", "import os"], "not the name of a module"),
        (["--timeout", "soon"], "not a length of time"),
    ],
)
def test_bad_input(project, arguments, words):
    done = project.run("doctor", "--json", *arguments, status=2, engine=False)
    assert words in json.loads(done.stdout)["error"]["message"]


@pytest.mark.slow
def test_conda_forge_may_update_the_libjpeg_under_its_pillow(doctor, tmp_path):
    from harness.engines.build.layers import write_prefix
    from harness.packages.cache import Cache
    from harness.packages.download import Downloads
    from harness.packages.indexes.conda import Conda
    from harness.progress import Progress

    cache, prefix = Cache.default(), tmp_path / "conda"
    files = Conda(cache).solve(["python 3.11.*", "pillow ==10.4.0", "libjpeg-turbo ==3.2.0"])
    write_prefix(files, Downloads(cache, Progress()), prefix, prefix)
    found = doctor(prefix)
    assert found["loaded"]["jpeg"] != found["loaded"]["jpeg_headers"]
    assert found["notes"][0]["kind"] == "jpeg-updated"


def test_an_old_package_whose_metadata_is_latin_1_is_no_problem(doctor, copy):
    environment = copy(WHEEL)
    (folder := site(environment) / "old-1.0.egg-info").mkdir()
    (folder / "PKG-INFO").write_bytes("Name: old\nVersion: 1.0\nAuthor: é".encode("latin-1"))
    assert doctor(environment)["loaded"]["distribution"] == "pillow"
