"""Install into the cache the pinned Pillow that the host uses for its own image work."""

import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.tags import sys_tags

from harness.engines.build.layers import install_wheel
from harness.packages.download import Downloads
from harness.packages.files import File, best_wheel
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import CORPUS
from harness.shipped import shipped


def host_pillow(downloads: Downloads, files: Sequence[File] = ()) -> Path:
    """Return the folder to import from. `files` is the corpus part of a lock."""
    files = files or read_lock(shipped("matrix.lock")).parts[CORPUS]
    wheels = {file.filename: file for file in files if file.name == "pillow"}
    tags = list(sys_tags())
    wheel = wheels.get(best_wheel(wheels, tags) or "")
    if wheel is None:
        from harness.packages.indexes.pypi import PyPI

        # A lock has wheels only for the platform of cells.
        wheel = PyPI().wheel_for("pillow", next(iter(wheels.values())).version, tags)

    def install(folder: Path) -> None:
        install_wheel(downloads.get(wheel), folder, folder, sys.executable)

    return downloads.cache.entry("host-pillow", wheel.sha256[:16], install)
