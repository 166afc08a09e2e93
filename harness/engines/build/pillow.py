"""Compile Pillow in a toolchain, on either engine."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.engines.build.layers import LAYOUT
from harness.engines.build.running import run_build
from harness.engines.target import Launch, Mount, Target
from harness.errors import BuildError
from harness.packages.archives import unpack_source
from harness.packages.cache import digest
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.lock.cell_files import Compilation
from harness.shipped import shipped

SCRIPT = "build_pillow.py"


def compilation_key(compilation: Compilation) -> str:
    script = (shipped("docker") / SCRIPT).read_text(encoding="utf-8")
    return digest(LAYOUT, [file.sha256 for file in compilation.files], compilation.simd, script)


def compile_pillow(
    compilation: Compilation,
    toolchain: Target,
    downloads: Downloads,
    result: Path,
    add_codecs: Callable[[Path], None] | None = None,
) -> None:
    """Fill `result` with `dist/`, which holds the wheel, and `libs/`, which holds its libjpeg.

    `add_codecs` is given the folder in whose `include/` and `lib/` the build looks for libraries.
    """
    cache = downloads.cache
    log = cache.log(f"pillow-{compilation_key(compilation)}")
    with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as folder:
        work = Path(folder)
        _unpack_source(downloads.get(compilation.source), work)
        headers = unpack_conda(compilation.headers, downloads, work / "headers")
        library = unpack_conda(compilation.jpeg, downloads, work / "library")
        shutil.copytree(headers / "include", work / "jpeg/include")
        (work / "jpeg/lib").mkdir()
        shutil.copy(next(library.glob("lib*/libjpeg.so")), work / "jpeg/lib/libjpeg.so")
        if add_codecs:
            add_codecs(work / "jpeg")

        mounts = [
            Mount("docker", shipped("docker")),
            Mount("work", work, writable=True),
            Mount("ccache", cache.folder("ccache"), writable=True),
        ]
        scripts, *folders = map(toolchain.inside, mounts)
        soname = f"libjpeg-{compilation.jpeg.sha256[:8]}.so"
        # The setup.py of 9.5 splits JPEG_ROOT into letters, but reads these variables correctly.
        jpeg = {"INCLUDE": f"{folders[0]}/jpeg/include", "LIB": f"{folders[0]}/jpeg/lib"}
        launch = Launch([f"{scripts}/{SCRIPT}", *folders, compilation.simd, soname], mounts, jpeg)
        run_build(toolchain, launch, log, f"compiling {compilation.title}")
        for name in ("dist", "libs"):
            shutil.move(work / name, result / name)


def _unpack_source(archive: Path, work: Path) -> None:
    unpack_source(archive, work / "source", without=["Tests"])
    if not (work / "source/setup.py").is_file():
        raise BuildError(f"{archive.name} has no setup.py, which the build needs")


def unpack_conda(file: File, downloads: Downloads, folder: Path) -> Path:
    from rattler.package_streaming import extract, extract_tar_bz2

    if file.filename.endswith(".conda"):
        extract(downloads.get(file), folder)
    else:
        # Its annotations are wrong: it takes an open file, and the folder as a string.
        with downloads.get(file).open("rb") as archive:
            extract_tar_bz2(archive, str(folder))  # type: ignore[arg-type]
    return folder
