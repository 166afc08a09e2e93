"""Compile libjpeg-turbo with CMake in a toolchain, or take its library from conda's package."""

import shutil
import tempfile
from pathlib import Path

from harness.engines.build.pillow import unpack_conda
from harness.engines.build.running import run_build
from harness.engines.target import Launch, Mount, Target
from harness.errors import BuildError
from harness.packages.cache import Cache, file_sha256
from harness.packages.download import Downloads
from harness.packages.files import File
from harness.packages.turbojpeg import LIBRARY_NAME
from harness.platforms import cell_platform
from harness.shipped import shipped

SCRIPT = "build_libjpeg.py"
_HEADERS = ("jconfig.h", "jerror.h", "jmorecfg.h", "jpeglib.h")


def script_key() -> str:
    return file_sha256(shipped("docker") / SCRIPT)


def read_turbojpeg(package: File, downloads: Downloads) -> bytes:
    """Return the libturbojpeg in a conda package. Its libjpeg must stay out of an environment."""
    with tempfile.TemporaryDirectory(dir=downloads.cache.folder("scratch")) as folder:
        return (unpack_conda(package, downloads, Path(folder)) / "lib" / LIBRARY_NAME).read_bytes()


def compile_libjpeg(work: Path, toolchain: Target, cache: Cache, result: Path, name: str) -> None:
    """Build `work/source` in `work/build`. Fill `result` with `include/` and `lib/libjpeg.so`."""
    mounts = [
        Mount("docker", shipped("docker")),
        Mount("work", work, writable=True),
        Mount("ccache", cache.folder("ccache"), writable=True),
    ]
    scripts, *folders = map(toolchain.inside, mounts)
    launch = Launch([f"{scripts}/{SCRIPT}", *folders, cell_platform().target_triple], mounts)
    run_build(toolchain, launch, cache.log(f"libjpeg-{name}"), "compiling libjpeg-turbo")
    # The headers moved into src/ with release 3.1.
    places = [work / "build", work / "source", work / "source/src"]
    for folder, file in (("lib", "libjpeg.so"), *(("include", header) for header in _HEADERS)):
        found = next((place / file for place in places if (place / file).is_file()), None)
        if found is None or not found.resolve().is_relative_to(work.resolve()):
            raise BuildError(f"the build of libjpeg-turbo made no {file}")
        (result / folder).mkdir(exist_ok=True)
        shutil.copyfile(found, result / folder / file)
