"""imgmatrix and a user's environment, both on aarch64 under qemu. Times there mean nothing."""

import compileall
import json
import os
import shutil
import subprocess

import pytest
from pictures import JPEG, clean
from support import ROOT, Project, write_tar
from uv import find_uv_bin

pytestmark = pytest.mark.slow

# Without it, each program that Python starts would need the kernel to know about qemu.
WRAPPER = '#!/bin/sh\nexec {qemu} -L {sysroot} -0 "$0" {program} "$@"\n'
# A process under qemu cannot be copied, so tune would import torch for each setting and round.
PICTURES = """
    import io, pathlib
    import numpy
    from PIL import Image

    JPEG = pathlib.Path(__file__).with_name("a.jpg").read_bytes()

    class Pictures:
        def __len__(self):
            return 16

        def __getitem__(self, number):
            return numpy.array(Image.open(io.BytesIO(JPEG)).resize((8, 8))), number

    def make():
        return Pictures()
"""
STREAM = """
    import torch
    from pictures import Pictures

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return map(Pictures().__getitem__, range(16))

    def make():
        return torch.utils.data.DataLoader(Stream(), 4, num_workers=2)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    qemu, micromamba = map(shutil.which, ("qemu-aarch64-static", "micromamba"))
    if not (qemu and micromamba):
        pytest.skip("needs qemu-user-static, and micromamba to install a Python for aarch64")
    prefix = tmp_path_factory.mktemp("aarch64") / "conda"
    packages = prefix / "lib/python3.11/site-packages"
    conda = [micromamba, "create", "-qy", "--no-pyc", "-p", prefix, "-c", "conda-forge"]
    conda += ["--platform", "linux-aarch64", "python=3.11", "sysroot_linux-aarch64=2.28"]
    pip = [find_uv_bin(), "pip", "install", "--only-binary", ":all:"]
    pip += ["--python-version", "3.11", "--python-platform", "aarch64-manylinux_2_28"]
    own = [*pip, "--target", packages, "-r", ROOT / "pyproject.toml", "pillow"]
    # Later releases of torch bring gigabytes of NVIDIA's libraries.
    torch = [*pip, "--target", prefix / "lib/torch", "torch==2.8.0"]
    for command in (conda, own, torch):
        subprocess.run(command, check=True)
    compileall.compile_dir(prefix / "lib", quiet=2)  # qemu would take far longer.
    python = prefix / "bin/python3.11"
    program = python.rename(python.with_name("real"))
    sysroot = prefix / "aarch64-conda-linux-gnu/sysroot"
    python.write_text(WRAPPER.format(qemu=qemu, sysroot=sysroot, program=program))
    python.chmod(0o755)
    return prefix


@pytest.fixture
def on_arm(environment, tmp_path):
    """Run imgmatrix itself in that environment, and return its JSON."""
    project = Project(tmp_path, "local")
    project.write("pictures.py", PICTURES)
    project.write("stream.py", STREAM)
    (tmp_path / "a.jpg").write_bytes(JPEG)

    def run(*arguments, status=0, with_torch=False):
        path = f"{ROOT}:{environment / 'lib/torch'}" if with_torch else str(ROOT)
        env = {**os.environ, "PYTHONPATH": path, "IMGMATRIX_CACHE": str(tmp_path / "cache")}
        command = [environment / "bin/python", "-m", "harness", "--json", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return json.loads(done.stdout)

    return run


def test_doctor_reads_its_libraries(on_arm, environment):
    found = on_arm("doctor", "--python", environment)
    assert found["problems"] == []
    assert "libjpeg-turbo" in json.dumps(found)


def test_check_finds_a_cut_image(on_arm, tmp_path):
    write_tar(tmp_path / "a.tar", [*clean(3), ("cut.jpg", JPEG[:-200]), ("cut.cls", b"1")])
    found = on_arm("check", "a.tar", status=1)
    assert [problem["key"] for problem in found["problems"]] == ["cut"]


def test_audit_finds_repeated_samples(on_arm, environment):
    found = on_arm("audit", "stream.py:make", "--python", environment, status=1, with_torch=True)
    assert "repeated-samples" in [finding["kind"] for finding in found["findings"]]


def test_tune_answers_and_says_why_it_leaves_out_pillow_simd(on_arm, environment):
    found = on_arm("tune", "pictures.py:make", "--python", environment, "--budget", "1s")
    (cell,) = found["cells"]
    assert (cell["id"], cell["status"]) == ("environment-conda", "ok")
    assert found["tuning"]["given"]["per_second"] > 0
    assert found["tuning"]["findings"] == []
    assert any("not aarch64" in note for note in found["tuning"]["notes"])
