"""Find the libraries that a wheel expects from the system, and that a cell must be given."""

import re
import struct
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.errors import Error
from harness.packages.cache import write_atomically
from harness.packages.files import File
from harness.packages.index_downloads import IndexDownloads
from harness.probe.formats.elf import Library

# Every cell has these three, from its stack.
IN_EVERY_CELL = ("libz.so.1", "libstdc++.so.6", "libgcc_s.so.1")
# The other libraries that manylinux lets a wheel expect, and a few that wheels expect anyway.
CONDA_PACKAGES = {
    "libGL.so.1": "libgl",
    "libEGL.so.1": "libegl",
    "libOpenGL.so.0": "libopengl",
    "libglib-2.0.so.0": "libglib",
    "libgobject-2.0.so.0": "libglib",
    "libgthread-2.0.so.0": "libglib",
    "libX11.so.6": "xorg-libx11",
    "libXext.so.6": "xorg-libxext",
    "libXrender.so.1": "xorg-libxrender",
    "libICE.so.6": "xorg-libice",
    "libSM.so.6": "xorg-libsm",
    "libxcb.so.1": "libxcb",
    "libexpat.so.1": "libexpat",
}
_SHARED_OBJECT = re.compile(r"\.so(\.\d+)*$")


def wanted_by(wheels: Sequence[File], downloads: IndexDownloads) -> dict[File, list[str]]:
    """List, for each wheel that has any, the sonames of CONDA_PACKAGES that it links to and lacks.

    A wheel that cannot be fetched is left out, so that a lock stays usable with no network. A
    build that needs the wheel reports the error.
    """
    stored = {
        wheel: downloads.cache.folder("sonames") / wheel.sha256
        for wheel in wheels
        if not wheel.filename.endswith("-any.whl")
    }
    with suppress(Error):
        downloads.fetch(wheel for wheel, path in stored.items() if not path.exists())
    wanted = {}
    for wheel, path in stored.items():
        with suppress(Error, zipfile.BadZipFile):
            if not path.exists():
                names = "\n".join(_outside_libraries(downloads.get(wheel)))
                write_atomically(path, names.encode(), durable=False)
            wanted[wheel] = [name for name in path.read_text().split() if name in CONDA_PACKAGES]
    return {wheel: sonames for wheel, sonames in wanted.items() if sonames}


def _outside_libraries(wheel: Path) -> list[str]:
    needed: set[str] = set()
    with zipfile.ZipFile(wheel) as archive:
        names = list(filter(_SHARED_OBJECT.search, archive.namelist()))
        for name in names:
            # Some are linker scripts, or for another CPU.
            with suppress(ValueError, struct.error):
                needed.update(Library(name, archive.read(name)).needed())
    return sorted(needed - {Path(name).name for name in names})


def linked_from(folder: Path, sonames: list[str]) -> list[Path]:
    """Return these libraries of a folder and those there that they need, dependencies first."""
    found: dict[str, Path] = {}
    seen = set(IN_EVERY_CELL)

    def visit(soname: str) -> None:
        if soname not in seen and (path := folder / soname).is_file():
            seen.add(soname)
            for needed in Library(str(path)).needed():
                visit(needed)
            found[soname] = path

    for soname in sonames:
        visit(soname)
    return list(found.values())
