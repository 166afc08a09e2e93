"""Write fast_images.py into a project, with the libturbojpeg that it finds beside itself."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.engines.build.libjpeg import read_turbojpeg
from harness.packages.cache import Cache, write_atomically
from harness.packages.download import Downloads
from harness.packages.turbojpeg import LIBRARY_NAME, TURBOJPEG
from harness.progress import Progress
from harness.report.layout.blocks import Block, Code, Paragraph, Section
from harness.shipped import PACKAGE

MODULE_NAME = "fast_images.py"


@dataclass(frozen=True)
class ExportedFastImages:
    #: The folder that was written to.
    folder: str
    #: The files in it that are now as this release has them.
    written: list[str]
    #: The files that were there already with other content, and were left as they are.
    kept: list[str]


def export_fast_images(folder: Path, progress: Progress) -> ExportedFastImages:
    files = {MODULE_NAME: (PACKAGE / MODULE_NAME).read_bytes()}
    if sys.platform == "linux" and (package := TURBOJPEG.get(platform.machine())):
        files[LIBRARY_NAME] = read_turbojpeg(package, Downloads(Cache.default(), progress))
    written, kept = [], []
    for name, data in files.items():
        path = folder / name
        if not path.exists():
            write_atomically(path, data)
        if path.read_bytes() == data:
            written.append(name)
        else:
            kept.append(name)
    return ExportedFastImages(str(folder), written, kept)


def fast_images_blocks(exported: ExportedFastImages) -> list[Block]:
    folder = Path(exported.folder)
    lines = [f"Wrote {folder / name}." for name in exported.written]
    for name in exported.kept:
        lines.append(f"Kept your own {folder / name}. To replace it, delete it and export again.")
    if LIBRARY_NAME not in exported.written + exported.kept:
        lines.append("imgmatrix has no libturbojpeg for this system, so Pillow will decode.")
    usage = Code(["import fast_images", "fast_images.install()"])
    return [
        *(Paragraph(line, one_line=True) for line in lines),
        Section("Add these lines to the top of your training script:", [usage]),
    ]
