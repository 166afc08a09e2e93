"""Pack a compiled Pillow and its libraries as the distribution `pillow`. It runs in the toolchain.

usage: pack_wheel.py WORK TARGET VERSION PLATFORM SIMD CPU_FLAG

WORK holds `dist/` with the compiled wheel, `libs/` with the libraries that it may need, and
`licenses/`. It gets `packed/` with the new wheel. CPU_FLAG is empty if any CPU can run it.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

GUARD = "\nfrom . import _cpu_check  # Raises on a CPU that cannot run this build.\n"


def call(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), stdin=subprocess.DEVNULL, text=True)


def bundle_libraries(root: Path, libs: Path) -> None:
    """Copy the libraries that are linked to, and forget the toolchain's folders.

    The host checks with auditwheel that every system has the libraries that are not in `libs`.
    """
    pending = sorted(root.glob("PIL/*.so"))
    for module in pending:
        call("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../pillow.libs", module)
    (root / "pillow.libs").mkdir()
    while pending:
        user = pending.pop()
        for soname in call("patchelf", "--print-needed", user).split():
            copy = root / "pillow.libs" / soname
            if (libs / soname).exists() and not copy.exists():
                pending.append(Path(shutil.copyfile(libs / soname, copy)))


def add_cpu_check(root: Path, target: str, simd: str, flag: str) -> None:
    names = {"FEATURE": flag.replace("_", "."), "FLAG": flag, "TITLE": simd.upper()}
    call(
        *(f"{target}-gcc", "-shared", "-fPIC", "-O1", f"-I{sysconfig.get_path('include')}"),
        *(f'-D{name}="{value}"' for name, value in names.items()),
        Path(__file__).with_name("cpu_check.c"),
        *("-o", root / f"PIL/_cpu_check{sysconfig.get_config_var('EXT_SUFFIX')}"),
    )
    with (root / "PIL/__init__.py").open("a", encoding="utf-8") as out:
        out.write(GUARD)


def rename(root: Path, licenses: Path, version: str, platform: str) -> None:
    """Write the new name, version, licence files and platform into the metadata."""
    info = root / f"pillow-{version}.dist-info"
    next(root.glob("*.dist-info")).rename(info)
    shutil.copytree(licenses, info / "licenses", dirs_exist_ok=True)
    names = sorted(path.name for path in licenses.iterdir())
    version_lines = "\n".join([f"Version: {version}", *(f"License-File: {n}" for n in names)])
    for name, pattern, text in (
        ("METADATA", r"^Name: .*", "Name: pillow"),
        ("METADATA", r"^Version: .*", version_lines),
        ("WHEEL", r"\blinux_\w+$", platform),
    ):
        old = (info / name).read_text(encoding="utf-8")
        (info / name).write_text(re.sub(pattern, text, old, count=1, flags=re.M), encoding="utf-8")


def main(folder: str, target: str, version: str, platform: str, simd: str, flag: str) -> None:
    os.dup2(1, 2)
    work = Path(folder)
    root = work / "root"
    shutil.unpack_archive(str(next(work.glob("dist/*.whl"))), root, "zip")
    if flag:
        add_cpu_check(root, target, simd, flag)
    bundle_libraries(root, work / "libs")
    rename(root, work / "licenses", version, platform)
    (work / "packed").mkdir()
    os.environ["SOURCE_DATE_EPOCH"] = "946684800"
    call(sys.executable, "-m", "wheel", "pack", root, "--dest-dir", work / "packed")


if __name__ == "__main__":
    main(*sys.argv[1:])
