"""List what differs in how two releases' wheels were built."""

import hashlib
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

from harness import words
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles
from harness.search.trials import Setup, TrialRunner

_COMPILER = re.compile(rb"GCC: \([^)\0]*\) (\d[\d.]*)|clang version (\d[\d.]*)")


def release_file(trials: TrialRunner, setup: Setup, package: str) -> Path | None:
    """Return the wheel or the sdist of the package that a setup has."""
    cell_files = trials.built[setup.name].files
    if not isinstance(cell_files, CellFiles):
        return None
    files: tuple[File, ...] = (cell_files.pillow_file, *cell_files.packages, *cell_files.stack)
    own = (f for f in files if f.name == package and not f.filename.endswith((".conda", ".bz2")))
    return next(map(trials.builder.downloads.get, own), None)


def how_built(wheel: Path, blobs: Collection[str]) -> dict[str, str | None]:
    """Name a wheel's compilers, its builder, and its modules that are not among git's `blobs`."""
    compilers, builder, foreign = set(), None, []
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(".so") and ".libs/" not in name:
                for gcc, clang in _COMPILER.findall(archive.read(name)):
                    compilers.add(f"GCC {gcc.decode()}" if gcc else f"clang {clang.decode()}")
            elif name.endswith(".dist-info/WHEEL"):
                builder = re.search(r"Generator: *(.*\S)", archive.read(name).decode("latin-1"))
            elif name.endswith(".py") and _hashes(archive.read(name)).isdisjoint(blobs):
                foreign.append(name)
    return {
        "compiler": ", ".join(sorted(compilers)) or None,
        "wheel's builder": builder[1] if builder else None,
        "modules that are not in the tag": words.some(foreign, 5) or None,
    }


def _hashes(data: bytes) -> set[str]:
    """Return the names that git gives to a file, in either kind of repository."""
    blob = b"blob %d\0%b" % (len(data), data)
    return {
        hashlib.new(kind, blob, usedforsecurity=False).hexdigest() for kind in ("sha1", "sha256")
    }
