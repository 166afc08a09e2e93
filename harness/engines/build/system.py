"""Add to a cell the system libraries that its wheels need."""

import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from harness.engines.build.layers import write_prefix
from harness.packages.download import Downloads
from harness.packages.lock.cell_files import SystemLibraries
from harness.packages.system_libraries import linked_from, wanted_by
from harness.shipped import shipped

_PRELOADER = "system_libraries.py"
_MODULE = "_imgmatrix_system_libraries"


def preloader_source() -> str:
    return (shipped("docker") / _PRELOADER).read_text(encoding="utf-8")


def write_system_libraries(
    systems: Sequence[SystemLibraries], downloads: Downloads, site: Path
) -> None:
    """Copy only the libraries that are linked to, and have each package's loaded on its import."""
    (site / "system.libs").mkdir()
    by_module: dict[str, list[str]] = {}
    for system in systems:
        sonames = wanted_by([system.wheel], downloads).get(system.wheel, [])
        with tempfile.TemporaryDirectory(dir=downloads.cache.folder("scratch")) as folder:
            write_prefix(system.files, downloads, Path(folder), Path("/usr"))
            libraries = linked_from(Path(folder, "lib"), sonames)
            for library in libraries:
                shutil.copyfile(library, site / "system.libs" / library.name)
        with zipfile.ZipFile(downloads.get(system.wheel)) as archive:
            tops = {name.partition("/")[0].partition(".")[0] for name in archive.namelist()}
        for module in sorted(filter(str.isidentifier, tops)):
            by_module.setdefault(module, []).extend(library.name for library in libraries)
    (site / f"{_MODULE}.py").write_text(preloader_source(), encoding="utf-8")
    start = f"import {_MODULE}; {_MODULE}.install({by_module!a})\n"
    (site / f"{_MODULE}.pth").write_text(start, encoding="utf-8")
