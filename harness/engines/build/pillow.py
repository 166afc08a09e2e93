"""Compile Pillow in a toolchain, on either engine."""

import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from harness.engines.build.layers import LAYOUT
from harness.engines.host import tool_error
from harness.engines.process import describe_exit
from harness.engines.target import Launch, Mount, Target
from harness.errors import BuildError
from harness.packages.cache import digest
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.locking.recipe import Compilation
from harness.shipped import shipped

SCRIPT = "build_pillow.py"
SILENCE_SECONDS = 900
TAIL_LINES = 12


def compilation_key(compilation: Compilation) -> str:
    script = (shipped("docker") / SCRIPT).read_text(encoding="utf-8")
    return digest(LAYOUT, [file.sha256 for file in compilation.files], compilation.simd, script)


def compile_pillow(
    compilation: Compilation, toolchain: Target, downloads: Downloads, result: Path
) -> None:
    """Fill `result` with `dist/`, which holds the wheel, and `libs/`, which holds its libjpeg."""
    cache = downloads.cache
    log = cache.log(f"pillow-{compilation_key(compilation)}")
    with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as folder:
        work = Path(folder)
        _unpack_source(downloads.get(compilation.source), work)
        headers = _unpack_conda(compilation.headers, downloads, work / "headers")
        library = _unpack_conda(compilation.jpeg, downloads, work / "library")
        shutil.copytree(headers / "include", work / "jpeg/include")
        (work / "jpeg/lib").mkdir()
        shutil.copy(next(library.glob("lib*/libjpeg.so")), work / "jpeg/lib/libjpeg.so")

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
        status = _run_logged(toolchain, launch, log)
        if status != 0:
            raise failed_build(f"compiling {compilation.title} {describe_exit(status)}", log)
        for name in ("dist", "libs"):
            shutil.move(work / name, result / name)


def failed_build(what: str, log: Path) -> BuildError:
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip()]
    # With compilers in parallel, the message that matters may be far from the end.
    first_error = [line for line in lines[:-TAIL_LINES] if " error: " in line][:1]
    tail = "\n".join(f"  {line[:300]}" for line in first_error + lines[-TAIL_LINES:])
    return tool_error(f"{what}. Its last lines:\n", tail, f"The whole log is at {log}")


def _run_logged(target: Target, launch: Launch, log: Path) -> int | None:
    with target.start(launch) as process, log.open("wb", buffering=0) as out:
        try:
            while (line := process.read_line(SILENCE_SECONDS)) is not None:
                out.write(line + b"\n")
        except TimeoutError:
            return None
        status = process.wait(30)
        out.write(process.error_tail.encode())
        return status


def _unpack_source(archive: Path, work: Path) -> None:
    def wanted(member: tarfile.TarInfo) -> bool:
        parts = Path(member.name).parts
        inside = not member.name.startswith("/") and ".." not in parts
        return inside and member.isfile() and parts[1:2] != ("Tests",)

    unpacked = work / "unpacked"
    if zipfile.is_zipfile(archive):
        shutil.unpack_archive(archive, unpacked, "zip")
    else:
        with tarfile.open(archive) as tar:
            # Python has had extraction filters only since 3.11.4.
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(unpacked, filter(wanted, tar))
    setup = next(unpacked.glob("*/setup.py"), None)
    if setup is None:
        raise BuildError(f"{archive.name} has no setup.py, which the build needs")
    setup.parent.rename(work / "source")


def _unpack_conda(file: File, downloads: Downloads, folder: Path) -> Path:
    from rattler.package_streaming import extract, extract_tar_bz2

    if file.filename.endswith(".conda"):
        extract(downloads.get(file), folder)
    else:
        # Its annotations are wrong: it takes an open file, and the folder as a string.
        with downloads.get(file).open("rb") as archive:
            extract_tar_bz2(archive, str(folder))  # type: ignore[arg-type]
    return folder
