"""Install locked files into folders. Both engines make their layers from these folders."""

import compileall
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from harness.engines.build.stand_ins import write_stand_ins
from harness.engines.host import tool_error
from harness.errors import BuildError
from harness.packages.download import Downloads
from harness.packages.files import PYPI, File
from harness.packages.system_libraries import IN_EVERY_CELL
from harness.platforms import cell_platform

# Raise it when the same files would be laid out differently, so that nothing stale is reused.
LAYOUT = 1

_INSTALLER = Path(__file__).with_name("conda_install.py")
# These are half of a stack's files. With some storage drivers, each file slows every build.
_UNUSED = ("share/doc", "share/info", "share/man", "share/terminfo")
_NOT_FOR_RUNNING = (
    *("include", "lib/*.a", "lib/cmake", "lib/pkgconfig"),
    *("lib/python3.*/idlelib", "lib/python3.*/site-packages/torch/include"),
    *(f"lib/python3.*/site-packages/{name}/**/tests" for name in ("sympy", "networkx")),
)
_NOT_FOR_C = (
    *("libexec/gcc/*/*/cc1obj*", "lib/gcc/*/*/lib*san.*", "lib/gcc/*/*/plugin"),
    *("*-linux-gnu/sysroot/usr/lib64/locale", "*-linux-gnu/sysroot/usr/share"),
)


def write_prefix(files: Sequence[File], downloads: Downloads, folder: Path, prefix: Path) -> None:
    """Install conda packages into `folder`, to be used after it is moved to `prefix`."""
    downloads.fetch(files)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=downloads.cache.folder("scratch")) as unpacked:
        request = {"folder": str(folder), "prefix": str(prefix), "scratch": unpacked}
        request["subdir"] = cell_platform().conda_subdir
        packages = [{**asdict(file), "path": str(downloads.path(file))} for file in files]
        done = subprocess.run(
            [sys.executable, "-P", str(_INSTALLER)],
            input=json.dumps({**request, "packages": packages}),
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        cause = done.stderr.strip()[-600:] or f"the installer ended with {done.returncode}"
        raise tool_error("could not unpack the packages: ", cause)
    # The records hold paths of this machine, and nothing in a cell reads them.
    shutil.rmtree(folder / "conda-meta")


def write_base(files: Sequence[File], downloads: Downloads, root: Path) -> None:
    """Write a minimal root file system: glibc and a shell."""
    prefix, triple = root / "opt/base", cell_platform().target_triple
    write_prefix(files, downloads, prefix, Path("/opt/base"))
    (prefix / triple / "sysroot/lib64").rename(root / "lib64")
    _remove(prefix, (*_UNUSED, triple, "include"))
    for folder in ("etc", "tmp", "usr"):
        (root / folder).mkdir()
    (root / "tmp").chmod(0o1777)
    (root / "bin").symlink_to("opt/base/bin")
    (root / "usr/bin").symlink_to("../opt/base/bin")
    if not (prefix / "bin/sh").exists():
        (prefix / "bin/sh").symlink_to("bash")
    # Wheels look for these where a system keeps them.
    for name in IN_EVERY_CELL:
        (root / "lib64" / name).symlink_to(f"../opt/stack/lib/{name}")


def write_stack(
    files: Sequence[File], downloads: Downloads, folder: Path, prefix: Path, stand_ins: bool = False
) -> None:
    write_prefix([file for file in files if file.source != PYPI], downloads, folder, prefix)
    library = next(folder.glob("lib/python3.*/os.py")).parent.resolve()
    for wheel in (downloads.get(file) for file in files if file.source == PYPI):
        # NVIDIA's wheels each bring the same nvidia/__init__.py.
        python = str(prefix / "bin/python")
        install_wheel(wheel, library / "site-packages", folder, python, overwrite=True)
    _remove(folder, (*_UNUSED, *_NOT_FOR_RUNNING))
    if stand_ins:
        write_stand_ins(folder)
    # Write bytecode now: cells are read-only, so each start would compile torch again. Failures
    # are ignored: they cost only that time, and some packages have files that never compile.
    command = [f"{folder}/bin/python", "-I", "-m", "compileall", "-qq", "-j0", "-x", "/tests/"]
    with contextlib.suppress(OSError):
        subprocess.run([*command, "."], cwd=library, env={}, capture_output=True, check=False)


def write_toolchain(
    files: Sequence[File], downloads: Downloads, folder: Path, prefix: Path
) -> None:
    write_prefix(files, downloads, folder, prefix)
    _remove(folder, (*_UNUSED, *_NOT_FOR_C))


def _remove(folder: Path, patterns: Sequence[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def write_cell(
    folder: Path,
    prefix: Path,
    stack: Path,
    python: str,
    wheels: Sequence[Path],
    compiled: Path | None,
) -> None:
    """Write a virtual environment for use at `prefix`. Its packages override the stack's."""
    site = folder / f"lib/python{python}/site-packages"
    site.mkdir(parents=True)
    (folder / "bin").mkdir()
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(stack / f"bin/python{python}")
    (folder / "pyvenv.cfg").write_text(
        f"home = {stack / 'bin'}\ninclude-system-site-packages = true\n", encoding="utf-8"
    )
    for wheel in (*wheels, *(compiled.glob("dist/*.whl") if compiled else ())):
        # As with pip, the later wheel wins where two hold the same file, as those of OpenCV do.
        install_wheel(wheel, site, folder, str(prefix / "bin/python"), overwrite=True)
    # This is half of a cell's size. Only S3 uses it, and it needs libcurl, which cells lack.
    _remove(site, ["torchdata/_torchdata*.so"])
    if compiled:
        shutil.copytree(compiled / "libs", site / "pillow.libs")
    # Where the host's Python can write the cell's bytecode, each script starts 0.2 s sooner.
    if python == f"{sys.version_info.major}.{sys.version_info.minor}":
        with warnings.catch_warnings(action="ignore"):
            inside = prefix / site.relative_to(folder)
            compileall.compile_dir(site, ddir=inside, rx=re.compile("/tests/"), quiet=2)


def install_wheel(
    wheel: Path, site: Path, prefix: Path, interpreter: str, overwrite: bool = False
) -> None:
    from installer import install
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    scheme = {"purelib": site, "platlib": site, "data": prefix}
    scheme |= {"scripts": prefix / "bin", "headers": prefix / "include"}
    destination = SchemeDictionaryDestination(
        {name: str(path) for name, path in scheme.items()},
        interpreter,
        script_kind="posix",
        overwrite_existing=overwrite,
    )
    try:
        # It warns of each __pycache__ that a wheel holds, and leaves that out.
        with WheelFile.open(wheel) as source, warnings.catch_warnings(action="ignore"):
            install(source, destination, {"INSTALLER": b"imgmatrix"})
    except (InstallerError, FileExistsError, ValueError, zipfile.BadZipFile) as error:
        raise BuildError(f"could not install {wheel.name}: {error}") from None
