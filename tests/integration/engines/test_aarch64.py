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
LOADERS = """
    import io, pathlib
    import numpy, torch
    from PIL import Image

    JPEG = pathlib.Path(__file__).with_name("a.jpg").read_bytes()

    def sample(number):
        return numpy.array(Image.open(io.BytesIO(JPEG)).resize((8, 8))), number

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, number):
            return sample(number)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return map(sample, range(16))

    def sound():
        return torch.utils.data.DataLoader(Pictures(), 4, num_workers=2)

    def repeats():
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
    pip = [find_uv_bin(), "pip", "install", "--target", packages, "--only-binary", ":all:"]
    pip += ["--python-version", "3.11", "--python-platform", "aarch64-manylinux_2_28"]
    # Later releases of torch bring gigabytes of NVIDIA's libraries.
    pip += ["-r", ROOT / "pyproject.toml", "pillow", "torch==2.8.0"]
    for command in (conda, pip):
        subprocess.run(command, check=True)
    compileall.compile_dir(prefix / "lib/python3.11", quiet=2)  # qemu would take far longer.
    python = prefix / "bin/python3.11"
    program = python.rename(python.with_name("real"))
    sysroot = prefix / "aarch64-conda-linux-gnu/sysroot"
    python.write_text(WRAPPER.format(qemu=qemu, sysroot=sysroot, program=program))
    python.chmod(0o755)
    return prefix


@pytest.fixture
def on_arm(environment, tmp_path):
    """Run imgmatrix itself in that environment, and return its JSON."""
    Project(tmp_path, "local").write("loaders.py", LOADERS)
    (tmp_path / "a.jpg").write_bytes(JPEG)
    env = {**os.environ, "PYTHONPATH": str(ROOT), "IMGMATRIX_CACHE": str(tmp_path / "cache")}

    def run(*arguments, status=0):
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
    found = on_arm("audit", "loaders.py:repeats", "--python", environment, status=1)
    assert "repeated-samples" in [finding["kind"] for finding in found["findings"]]


def test_tune_answers_and_says_why_it_leaves_out_pillow_simd(on_arm, environment):
    found = on_arm("tune", "loaders.py:sound", "--python", environment, "--budget", "1s")
    (cell,) = found["cells"]
    assert (cell["id"], cell["status"]) == ("environment-conda", "ok")
    assert found["tuning"]["given"]["per_second"] > 0
    assert found["tuning"]["findings"] == []
    assert any("not aarch64" in note for note in found["tuning"]["notes"])
