"""Install conda packages from their files, as the JSON on standard input orders it.

This is a program of its own, because unpacking takes some 300 MB that a process never gives back.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError


def record(package: dict[str, str]) -> rattler.RepoDataRecord:
    path = Path(package["path"])
    build = path.name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
    known = rattler.PackageRecord(
        name=package["name"],
        version=package["version"],
        build=rattler.BuildString(build),
        build_number=0,
        subdir=package["source"].partition("/")[2],
        sha256=bytes.fromhex(package["sha256"]),
    )
    return rattler.RepoDataRecord(known, path.name, path.as_uri(), path.parent.as_uri())


def main() -> int:
    order = json.load(sys.stdin)
    install = rattler.install(
        list(map(record, order["packages"])),
        order["folder"],
        cache_dir=Path(order["scratch"]),
        platform=rattler.Subdir("linux-64"),
        execute_link_scripts=False,
        show_progress=False,
        # Each package that is being unpacked holds a zstd window of up to 128 MB.
        config=rattler.Config.from_toml("concurrency.downloads = 2"),
        alternative_target_prefix=Path(order["prefix"]),
    )
    try:
        asyncio.run(install)
    except InstallerError as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # A thread of rattler's that wakes while Python is being taken apart aborts the process.
    os._exit(main())
