"""Remove imgmatrix's images and cache to free disk space. Runs and locks are never touched."""

import contextlib
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from harness.engines import host
from harness.engines.build.engine import Engine
from harness.engines.choose import choose_engine
from harness.engines.docker.connection import engine_installed
from harness.engines.local.build import LocalEngine
from harness.experiment.torchdata import files_of
from harness.matrix.model import Matrix
from harness.packages.cache import MANIFEST, Cache
from harness.packages.download import Downloads
from harness.packages.lock.cell_files import CellFiles
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import parts_of
from harness.progress import Progress

# These are small, and any matrix can use them.
_SHARED = ("base", "corpus", "host-pillow", "proofs", "ccache", "overlay-locks")


@dataclass
class Pruned:
    #: The images that were removed, or with `--dry-run` would be.
    images: list[str] = field(default_factory=list)
    #: The images that could not be removed, each with the reason.
    kept_images: dict[str, str] = field(default_factory=dict)
    #: The size of what was removed from the cache.
    cache_bytes: int = 0


def prune(
    engine_name: str | None, keep: Matrix | None, dry_run: bool, progress: Progress
) -> Pruned:
    cache = Cache.default()
    downloads = Downloads(cache, progress)
    engines: list[Engine] = [LocalEngine(downloads, progress)]
    if engine_name != "local" and host.builds_cells() and engine_installed():
        engines.append(choose_engine("docker", downloads, progress, runs_cells=False))
    if not dry_run:
        cache.lock_exclusively()
    needed = _needed(keep, engines) if keep else set()
    pruned = Pruned()
    for engine in engines:
        for image in engine.own_images():
            if image.rpartition(":")[2] in needed:
                continue
            why_kept = None if dry_run else engine.remove_image(image)
            if why_kept:
                pruned.kept_images[image] = why_kept
            else:
                pruned.images.append(image)
    kept = ("mutex", *_SHARED) if keep else ("mutex",)
    for entry in cache.root.glob("*/*"):
        if entry.parent.name not in kept and entry.name.removesuffix(MANIFEST) not in needed:
            pruned.cache_bytes += _size(entry)
            if not dry_run:
                _remove(entry)
    return pruned


def _needed(matrix: Matrix, engines: list[Engine]) -> set[str]:
    """Return the names of the layers, compilations and downloads of the matrix's locked cells."""
    lock = read_lock(matrix.lock_path)
    names = {file.sha256 for files in lock.parts.values() for file in files}
    for cell in matrix.cells:
        if all(part in lock.parts for part in parts_of(cell, matrix.requirements).values()):
            cell_files = files_of(cell, matrix.requirements, lock)
            if isinstance(cell_files, CellFiles):
                names.update(*(engine.cache_keys(cell_files) for engine in engines))
    return names


def _size(entry: Path) -> int:
    """Add up the file sizes. In a dry run, another process may remove some meanwhile."""
    total = 0
    inside = (Path(top, n) for top, folders, files in os.walk(entry) for n in (*folders, *files))
    for path in (entry, *inside):
        with contextlib.suppress(FileNotFoundError):
            total += path.lstat().st_size
    return total


def _remove(entry: Path) -> None:
    if entry.is_dir() and not entry.is_symlink():
        # Renamed first, so that half an entry is never taken for a whole one.
        shutil.rmtree(entry.rename(entry.with_name(f"{entry.name}.pruned")))
    else:
        entry.unlink()
