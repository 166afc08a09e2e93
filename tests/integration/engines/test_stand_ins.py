"""PyPI's torch without NVIDIA's libraries."""

import shutil
import subprocess
import sys

import pytest

from harness.engines.build.stand_ins import write_stand_ins
from harness.engines.local.build import LocalEngine
from harness.packages.cache import Cache
from harness.packages.cuda import is_gpu_only
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles
from harness.progress import Progress

USER = """
    int cublasCreate(void), cublasNew(void), ncclInit(void), own(void);
    int work(void) { return 1000 * own() + 100 * cublasCreate() + 10 * cublasNew() + ncclInit(); }
"""
LOAD = """
import ctypes, sys
print(ctypes.CDLL(sys.argv[1]).work(), "libnvrtc.so.13" in open("/proc/self/maps").read())
"""
EVERYDAY = """
    import io, torch, torchvision
    from PIL import Image
    from torchvision.transforms.functional import resize

    Image.radial_gradient("L").convert("RGB").save(file := io.BytesIO(), "JPEG")
    data = torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)
    assert not torch.cuda.is_available()
    assert sum(torch.utils.data.DataLoader(range(5), num_workers=2)) == 10
    print(*resize(torchvision.io.decode_jpeg(data), [32, 32], antialias=True).shape)
"""


def compile_library(path, code, *options):
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path]
    subprocess.run([*command, "-xc", "-", "-xnone", *options], input=code.encode(), check=True)
    return path


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_library_loads_with_stand_ins_made_from_what_it_needs(tmp_path):
    (torch := tmp_path / "stack/lib/python3.11/site-packages/torch/lib").mkdir(parents=True)
    (tmp_path / "stack/bin").mkdir()
    (tmp_path / "stack/bin/python").symlink_to(sys.executable)
    (tmp_path / "versions").write_text("ONE { cublasCreate; }; TWO { cublasNew; };")
    code = "int cublasCreate(void) { return 0; } int cublasNew(void) { return 0; }"
    real = [
        compile_library(
            tmp_path / "libcublas.so.13", code, f"-Wl,--version-script={tmp_path}/versions"
        ),
        compile_library(tmp_path / "libnccl.so.2", "int ncclInit(void) { return 0; }"),
        compile_library(torch / "libc10.so", "int own(void) { return 7; }"),
    ]
    user = compile_library(torch / "libtorch.so", USER, *real, "-Wl,-rpath,$ORIGIN")
    absent = [compile_library(tmp_path / name, "") for name in ("libcuda.so.1", "libnvrtc.so.13")]
    compile_library(torch / "libjit.so", "", *absent)

    def load():
        return subprocess.run([sys.executable, "-c", LOAD, user], capture_output=True, text=True)

    assert "libcublas.so.13: cannot open" in load().stderr
    write_stand_ins(tmp_path / "stack")
    done = load()
    assert (done.stdout, done.stderr) == ("7111 True\n", "")
    assert not (torch / "libcuda.so.1").exists()


def test_only_a_stack_for_a_gpu_has_nvidias_wheels(tmp_path):
    kept = ["python", "pytorch", "nvidia-cuda-runtime-cu12", "nvidia-ml-py", "nvidia-dali-cuda120"]
    names = [*kept, "nvidia-cublas", "nvidia-cudnn-cu11", "nvidia-nccl-cu13", "triton", "pillow"]
    *stack, pillow = (File("pypi", name, "3.11", name, name, 1) for name in names)
    engine = LocalEngine(Downloads(Cache(tmp_path), Progress()), Progress())
    recipe = CellFiles((), tuple(stack), pillow, ())
    assert [file.name for file in engine.stack_layer(recipe).files] == kept
    assert engine.missing_files(recipe)
    assert not any(map(is_gpu_only, engine.missing_files(recipe)))
    assert list(engine.stack_layer(recipe, for_gpu=True).files) == stack
    assert not engine.stack_layer(recipe, for_gpu=True).has_stand_ins
    for layer in (engine.stack_layer(recipe), engine.cell_layer(recipe)):
        engine.cache.entry(layer.kind, layer.key, lambda folder: None)
    assert engine.build(recipe).has_stand_ins


@pytest.mark.engine
@pytest.mark.slow
@pytest.mark.parametrize("torch", ["1.13.1", "2.1.1"], ids=["oldest", "needs-pkg_resources"])
def test_an_old_release_runs_without_cuda(project, torch):
    project.write("use.py", EVERYDAY)
    axes = f"python: '3.10', torch: {torch}+pypi, pillow: pillow==12.1.1"
    project.matrix(f"axes: {{{axes}}}\nsuites: []\nscripts: use.py")
    run = project.json("run", "--quick", "--timeout", "200")
    assert run["cells"][0]["loaded"]["cuda_libraries"] == "absent"
    assert run["results"][0]["output"] == "3 32 32\n"
    assert "nvidia-cudnn" in (project.folder / "matrix.lock").read_text()


@pytest.mark.engine
@pytest.mark.slow
def test_the_newest_release_runs_torchcodec_without_cuda(project):
    codec = "    import torchcodec\n    print(*torchcodec.decoders.decode_jpeg(data).shape)"
    project.write("use.py", EVERYDAY + codec)
    axes = "torch: latest+pypi, pillow: pillow==13.0.0"
    project.matrix(f"axes: {{{axes}}}\nsuites: []\nscripts: use.py\npackages: torchcodec")
    done = project.json("run", "--quick", "--timeout", "200")
    assert done["cells"][0]["loaded"]["cuda_libraries"] == "absent"
    assert done["results"][0]["output"] == "3 32 32\n3 256 256\n"
    assert not [row for row in done["warnings"] if "latest is" in row["message"]]
