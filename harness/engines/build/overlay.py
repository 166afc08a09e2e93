"""Install a Pillow into a folder of its own, which is then laid over an existing environment."""

import sys
from pathlib import Path

from harness.engines.build.engine import Engine
from harness.engines.build.layers import install_wheel
from harness.engines.build.portable import portable_wheel
from harness.matrix.axes import NONE
from harness.packages.cache import file_sha256
from harness.packages.lock.cell_files import CellFiles, Compilation


def install_overlay(cell_files: CellFiles, engine: Engine) -> Path:
    """Return the folder. It holds the very wheel that `export --wheel` gives the user."""
    wheel = portable_wheel(cell_files, engine)

    def install(folder: Path) -> None:
        install_wheel(wheel, folder, folder, sys.executable)

    return engine.cache.entry("overlay", file_sha256(wheel)[:16], install)


def expected_of(cell_files: CellFiles) -> dict[str, str | None]:
    """Return what the proof must find where the cell's Pillow is installed as a wheel."""
    pillow = cell_files.pillow
    expected: dict[str, str | None] = {
        "distribution": "pillow",
        "pillow": cell_files.pillow_file.version,
        "jpeg_bundled": "yes",
        **cell_files.jpegs,
    }
    if isinstance(pillow, Compilation) and pillow.simd != NONE:
        expected["simd"] = pillow.simd
    return expected
