"""Install the conda packages that the JSON on standard input lists.

It is a separate program, because unpacking takes about 300 MB that a process never frees.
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
    request = json.load(sys.stdin)
    install = rattler.install(
        list(map(record, request["packages"])),
        request["folder"],
        cache_dir=Path(request["scratch"]),
        platform=rattler.Subdir(request["subdir"]),
        execute_link_scripts=False,
        show_progress=False,
        # Each package that is being unpacked holds a zstd window of up to 128 MB.
        config=rattler.Config.from_toml("concurrency.downloads = 2"),
        alternative_target_prefix=Path(request["prefix"]),
    )
    try:
        asyncio.run(install)
    except InstallerError as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Skip Python's shutdown: a thread of rattler that wakes during it aborts the process.
    os._exit(main())
