"""`export --wheel`, and what an export holds in place of stand-ins."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from PIL import Image
from servers import wheel as make_wheel

from harness.analysis.document.commands import commands
from harness.engines.build.manylinux import check_manylinux
from harness.engines.docker.export import Export
from harness.engines.local.build import LocalEngine
from harness.errors import BuildError
from harness.experiment.builder import planned_cell
from harness.experiment.torchdata import files_of
from harness.matrix.cells import Cell
from harness.matrix.load import load
from harness.packages.cache import Cache, write_atomically
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import read_lock
from harness.progress import Progress
from harness.results.plan import PlannedCell

pytestmark = pytest.mark.engine

SIMD = "axes: {pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0}\nsuites: []"
READ = """
import hashlib, sys
from PIL import Image
for name in sys.argv[1:]:
    print(hashlib.sha256(Image.open(name).tobytes()).hexdigest())
"""


def test_a_cell_with_pillows_own_wheel_exports_that_wheel(project):
    project.matrix("axes: {pillow: pillow==13.0.0}\ninclude: [{image: 'mine:1'}]\nsuites: []")
    found = project.json("export", "*bundled", "--wheel", "-o", "new/out")
    data = (project.folder / found["wheel"]).read_bytes()
    assert hashlib.sha256(data).hexdigest() in (project.folder / "matrix.lock").read_text()
    assert (found["compiled"], found["lacks"]) == (False, [])
    assert {"JPEG", "WebP", "TIFF with LZW"} < set(found["same_pixels"])
    assert "doctor --image mine:1" in project.run("export", "*mine*", "--wheel", status=2).stderr
    assert "--base" in project.run("export", "*bundled", "--wheel", "--base=x", status=2).stderr


@pytest.fixture(scope="module")
def exported(new_project):
    """The project, with its wheel installed in `venv`, and that wheel."""
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the wheel is for Python 3.11")
    project = new_project()
    project.matrix(SIMD)
    printed = project.run("export", "*", "--wheel", "-o", "my wheels").stdout
    (wheel,) = project.folder.glob("my wheels/*")
    subprocess.run([sys.executable, "-m", "venv", project.folder / "venv"], check=True)
    (install,) = re.findall(r"pip .*", printed)
    env = {"PATH": f"{project.folder}/venv/bin", "PIP_NO_INDEX": "1"}
    subprocess.run(install, shell=True, cwd=project.folder, env=env, check=True)
    return project, wheel


def in_venv(project, *arguments):
    command = [project.folder / "venv/bin/python", "-I", *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)


def test_the_wheel_counts_as_pillow_and_is_the_cells(exported):
    project, wheel = exported
    assert wheel.name.endswith("+simd.avx2.turbo3.2.0-cp311-cp311-manylinux_2_28_x86_64.whl")
    user = project.folder / "user-1-py3-none-any.whl"
    user.write_bytes(make_wheel("user", "1", "", requires=["pillow>=5.3.0,!=8.3.*"]))
    assert in_venv(project, "-m", "pip", "install", "--no-index", user).returncode == 0
    assert in_venv(project, "-m", "pip", "check").returncode == 0
    said = project.run("doctor", "--python", "venv").stdout
    assert "with avx2" in said
    assert re.search(r"loaded +libjpeg-turbo 3\.2\.0, from \S+/venv/\S+/pillow\.libs/", said)


def test_the_advice_names_the_file_that_is_exported(exported):
    project, wheel = exported
    matrix = load(project.folder / "matrix.yaml")
    cell_files = files_of(matrix.baseline, matrix.requirements, read_lock(matrix.lock_path))
    plain = PlannedCell("plain", Cell.of({"pillow": "pillow==13.0.0"}).axes)
    advice = commands(plain, planned_cell(matrix.baseline, cell_files))
    assert f"pip install --force-reinstall wheel/{wheel.name}" in advice


def test_the_wheel_reads_what_pillows_own_reads(exported):
    project, _ = exported
    image = Image.merge("RGB", [Image.effect_noise((64, 48), 50) for _ in "RGB"])
    kinds = {"a.webp": {}, "a.avif": {}, "a.jp2": {}, "a.png": {}, "a.jpg": {}}
    kinds |= {f"{c}.tif": {"compression": c} for c in ("tiff_lzw", "tiff_deflate", "jpeg", "zstd")}
    expected = []
    for name, options in kinds.items():
        image.save(project.folder / name, **options)
        with Image.open(project.folder / name) as again:
            expected.append(hashlib.sha256(again.tobytes()).hexdigest())
    assert in_venv(project, "-c", READ, *kinds).stdout.split() == expected


def test_the_wheel_has_its_licences_and_needs_no_newer_glibc_than_its_tag(exported):
    with zipfile.ZipFile(exported[1]) as archive:
        names = archive.namelist()
        licences = b"".join(archive.read(name) for name in names if "/licenses/" in name).lower()
        code = b"".join(archive.read(name) for name in names if ".so" in name)
    bundled = {re.match(r"pillow.libs/lib([a-zA-Z]+)", n)[1] for n in names if ".libs/" in n}
    projects = {"openjp": "openjpeg", "sharpyuv": "webp", "webpmux": "webp", "webpdemux": "webp"}
    projects |= {"brotlidec": "brotli", "brotlicommon": "brotli"}
    assert {"jpeg", "tiff", "webp"} < bundled
    assert not [name for name in bundled if projects.get(name, name).encode() not in licences]
    assert b"libjpeg-turbo licenses" in licences
    assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", code))) <= 28


def test_auditwheel_agrees_with_the_wheels_tag(exported):
    show = ["auditwheel", "show", "--json", "--disable-isa-ext-check", exported[1]]
    report = json.loads(subprocess.check_output([sys.executable, "-m", *show]))
    assert report["external_libs"] == {}
    assert int(re.fullmatch(r"manylinux_2_(\d+)_x86_64", report["overall_tag"])[1]) <= 28


def test_a_wheel_that_lacks_one_of_its_libraries_is_refused(exported, tmp_path):
    broken = tmp_path / exported[1].name
    with zipfile.ZipFile(exported[1]) as whole, zipfile.ZipFile(broken, "w") as copy:
        for name in whole.namelist():
            content = whole.read(name)
            if name.endswith("/RECORD"):
                content = re.sub(rb"pillow.libs/libtiff.*\n", b"", content)
            if not name.startswith("pillow.libs/libtiff"):
                copy.writestr(name, content)
    with pytest.raises(BuildError, match=r"needs libtiff\S+, which a user's system may not have"):
        check_manylinux(broken)


@pytest.mark.docker
def test_a_cpu_without_avx2_gets_a_sentence(exported):
    project, _ = exported
    (cell,) = project.json("build")["cells"]
    cpuinfo = project.write("cpuinfo", "flags\t\t: fpu sse4_1 sse4_2 avx\n")
    site = next(project.folder.glob("venv/lib/*/site-packages"))
    command = ["docker", "run", "--rm", "--network=none", f"--volume={site}:/site:ro"]
    python = ["--env=PYTHONPATH=/site", cell["image"], "python", "-c", "import PIL.Image"]
    subprocess.run([*command, *python], check=True)
    older = [*command, f"--volume={cpuinfo}:/proc/cpuinfo:ro", *python]
    done = subprocess.run(older, capture_output=True, text=True)
    assert done.returncode == 1
    assert "built for AVX2, which this CPU does not have" in done.stderr


def test_another_file_of_that_name_is_not_overwritten(exported):
    project, wheel = exported
    theirs = project.write(f"other/{wheel.name}", "theirs")
    assert "already exists" in project.run("export", "*", "--wheel", "-o", "other", status=2).stderr
    assert theirs.read_text() == "theirs"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_image_export_has_nvidias_libraries_and_no_stand_in(project):
    def library(soname, *linked):
        command = ["cc", "-shared", "-xc", os.devnull, "-xnone", f"-Wl,-soname,{soname}"]
        subprocess.run(
            [*command, "-Wl,--no-as-needed", *linked, "-o", soname], cwd=folder, check=True
        )
        return folder / soname

    def cached_wheel(name, locked_name, path, inside):
        data = io.BytesIO(make_wheel(name, "1.0", ""))
        with zipfile.ZipFile(data, "a") as archive:
            archive.write(path, inside)
        sha256, filename = (
            hashlib.sha256(data.getvalue()).hexdigest(),
            f"{name}-1.0-py3-none-any.whl",
        )
        file = File("pypi", locked_name, "1.0", filename, sha256, 1)
        write_atomically(downloads.path(file), data.getvalue())
        return file

    folder, downloads = project.folder, Downloads(Cache.default(), Progress())
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    project.run("lock")
    (cell,) = load(folder / "matrix.yaml").cells
    plain = CellFiles.of(cell, (), read_lock(folder / "matrix.lock"))
    cublas = library("libcublas.so.13")
    wheels = (
        cached_wheel("nvidia_cublas", "nvidia-cublas", cublas, "nvidia/lib/libcublas.so.13"),
        cached_wheel("torch", "pytorch", library("libtorch.so", cublas), "torch/lib/libtorch.so"),
    )
    cell_files = CellFiles(plain.base, (*plain.stack, *wheels), plain.pillow, ())
    Export(cell, None, folder / "out").write(cell_files, LocalEngine(downloads, Progress()))
    with tarfile.open(folder / "out/stack.tar") as tar:
        (found,) = [member for member in tar if "libcublas" in member.name]
        assert tar.extractfile(found).read() == cublas.read_bytes()
        assert [n for n in tar.getnames() if "/torch/lib/" in n][-1].endswith("/libtorch.so")
